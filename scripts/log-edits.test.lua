return {
  { hook = "file:edited", event = { path = "src/app.py" }, message = "edited /home/user/project/src/app.py" },
}
