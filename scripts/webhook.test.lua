local URL = "https://chat.example.com/hooks/1"

return {
  { hook = "turn:end", config = { url = URL }, fetch = { [URL] = {} }, sent = "has finished in /home/user/project" },
  { hook = "turn:end", config = { url = URL }, fault = "permission", message = "sandhost grant webhook fetch:" .. URL },
}
