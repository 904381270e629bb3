---@meta sandhost.shell

---@class sandhost.Line
---@field commands sandhost.Command[]
---@field unresolved { kind: "syntax"|"name"|"code", message: string, from: string[] }[]
---@field features { substitution?: true, expansion?: true, assignment?: true, function?: true, powershell?: true }

---@class sandhost.Command
---@field name string
---@field argv string[]
---@field known boolean
---@field flags table<string, string|true>
---@field operands string[]
---@field cwd string
---@field via string[]
---@field env table<string, string>
---@field redirects { op: string, target: string }[]
---@field files sandhost.File[]
---@field copy? { sources: string[], target: string, replaces: boolean, deletes: boolean, exclude: string[] }
---@field script? sandhost.Script
---@field mayWrite? string[] Files and folders that it probably writes, going by its options
---@field lists? { exclude: string[], git: string[], shallow: boolean, folders: boolean } What narrows the files that it lists
---@field unchecked? true A `cd` after which the line goes on even if it fails
---@field remote? true
---@field pipeline? integer
---@field stage? integer
---@field stdin? { text: string, known: boolean, from: string[] }
---@field code? { language: string, text: string, known: boolean, from: string[] }

---@class sandhost.File
---@field path string
---@field access "read"|"use"|"write"|"empty"|"edit"|"attributes"|"move"|"delete"
---@field recursive boolean
---@field known boolean
---@field exact? string As the system gets it, where a link could make that differ from `path`

---@class sandhost.Script
---@field runner "file"|"input"|"make"|"package"
---@field paths string[] The file is the first of these that exists
---@field text? string Set if the line itself writes the file

---@class sandhost.shell
---@field script fun(script: sandhost.Script, path: string, text: string, home?: string, root?: string): sandhost.Line
---@field patch fun(text: string, cwd?: string, home?: string): sandhost.File[]
---@field parse fun(line: string, cwd?: string, home?: string, root?: string, language?: "powershell"): sandhost.Line
---@field matches fun(entries: string[], argv: string[], options?: { beginnings?: boolean, home?: string }): boolean
---@field of fun(event: sandhost.ToolEvent, ctx: sandhost.Context): sandhost.Line
local module = {}

return module
