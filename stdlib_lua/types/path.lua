---@meta sandhost.path

---@class sandhost.path
---@field normalise fun(path: string, cwd?: string, home?: string): string
---@field contains fun(folder: string, path: string): boolean
---@field glob fun(patterns: string|string[], path: string, home?: string): boolean
local module = {}

return module
