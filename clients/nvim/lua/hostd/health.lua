local M = {}

---@param level "start"|"ok"|"info"|"error"
---@param message string
---@param advice? string[]
local function report(level, message, advice)
  local health = vim.health or require("health") -- it moved in Neovim 0.8, and lost its prefixes in 0.10
  local say = health[level] or health["report_" .. level]
  if advice then
    return say(message, advice)
  end
  say(message)
end

---@param command string
local function check_binary(command)
  if vim.fn.executable(command) == 0 then
    return report("error", command .. " was not found", { require("hostd.child").install })
  end
  local said = vim.trim(vim.fn.system({ command, "version" }))
  report(vim.v.shell_error == 0 and "ok" or "error", vim.fn.exepath(command) .. ": " .. said)
end

---@param db hostd.Database
local function check_database(db)
  local err, status
  db:status(function(...)
    err, status = ...
  end)
  vim.wait(5000, function()
    return (err or status) ~= nil
  end, 5)
  if not status then
    return report("error", db.path .. ": " .. (err and err.message or "hostd gave no answer in 5 s"))
  end
  local mode = status.reason and status.mode .. " (" .. status.reason .. ")" or status.mode
  report("ok", ("%s: %s, version %d, members: %d"):format(db.path, mode, status.version, #status.members))
end

function M.check()
  report("start", "hostd")
  check_binary(vim.g.hostd_command or "hostd")
  local databases = require("hostd").databases
  for db in pairs(databases) do
    check_database(db)
  end
  if next(databases) == nil then
    report("info", "no plugin has opened a database")
  end
end

return M
