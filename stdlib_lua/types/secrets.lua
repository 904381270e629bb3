---@meta sandhost.secrets

---@class sandhost.Secret
---@field kind string
---@field text string
---@field certain boolean It has a credential's own format
---@field weak boolean It has a secret's place, but looks like a word or a test's value

---@class sandhost.Printed
---@field source string A command or a variable
---@field named boolean Each secret follows its name, as in the output of `env`
---@field mayFail boolean A command that may fail runs after it

---@class sandhost.secrets
---@field find fun(value: string|table, also_likely?: boolean): sandhost.Secret[]
---@field mask fun(text: string): string
---@field to_redact fun(text: string, options?: { allow?: string[], weak?: boolean }): { texts: string[], kinds: string[] }
---@field printed fun(line: string, cwd?: string, home?: string, root?: string, language?: "powershell"): sandhost.Printed?
local module = {}

return module
