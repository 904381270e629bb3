local function write(path) return { kind = "edit", rawInput = { path = path, content = "" } } end

return {
  { tool = write("src/app.jsx"), expect = "block", reason = "src/app.tsx instead" },
  { tool = write("src/app.ts"), expect = "continue" },
  { tool = write("vite.config.js"), expect = "continue" },
}
