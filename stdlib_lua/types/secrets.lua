---@meta sandhost.secrets

---@class sandhost.secrets
---@field find fun(text: string, also_likely?: boolean): { kind: string, text: string, certain: boolean }[]
---@field mask fun(text: string): string
local module = {}

return module
