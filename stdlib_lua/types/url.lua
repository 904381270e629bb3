---@meta sandhost.url

---@alias sandhost.Url { scheme: string, host: string, port?: integer, path: string, query: table, user?: string, fragment?: string }

---@class sandhost.url
---@field parse fun(text: string): sandhost.Url?
---@field on_domain fun(text: string, domain: string): boolean
---@field encode fun(text: string): string
---@field decode fun(text: string): string
local module = {}

return module
