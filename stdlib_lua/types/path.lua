---@meta sandhost.path

---@class sandhost.PatternOptions
---@field root? string The project's root
---@field home? string
---@field loosens? boolean What the patterns cover is let through, so relative ones stay inside the project
---@field whole? boolean The paths are deleted or moved, with all that they hold

---@class sandhost.path
---@field normalise fun(path: string, cwd?: string, home?: string): string
---@field contains fun(folder: string, path: string): boolean
---@field glob fun(patterns: string|string[], path: string, home?: string): boolean
---@field covered fun(patterns: string[]?, paths: string[], options?: sandhost.PatternOptions): string[]
---@field candidates fun(glob: string, patterns: string[], options?: { root?: string, home?: string }): string[]
---@field output fun(path: string): "generated"|"built"|"leftover"|nil
local module = {}

return module
