---@meta sandhost.json

---@class sandhost.json
---@field decode fun(text: string): any
---@field encode fun(value: any): string
local module = {}

return module
