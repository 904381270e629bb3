---@meta sandhost.agents

---@class sandhost.agents
---@field settings_files fun(): string[] Globs of the files that can switch an agent's hooks off
---@field settings_folders fun(): string[] Globs of the folders whose removal would
---@field roles fun(paths: string[]): table<string, "file"|"folder"> By path, for those that match either
local module = {}

return module
