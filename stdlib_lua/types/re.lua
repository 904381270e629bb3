---@meta sandhost.re

---@alias sandhost.Match { text: string, groups: string[], named: table<string, string> }

---@class sandhost.re
---@field test fun(pattern: string, text: string): boolean
---@field find fun(pattern: string, text: string): sandhost.Match?
---@field find_all fun(pattern: string, text: string): sandhost.Match[]
---@field replace fun(pattern: string, text: string, replacement: string): string
---@field split fun(pattern: string, text: string): string[]
---@field escape fun(text: string): string
local module = {}

return module
