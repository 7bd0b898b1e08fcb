-- One of the editors that the Go tests drive. It quits at the end of its input.
local scenario, path, url = vim.env.SCENARIO, vim.env.DATABASE, vim.env.URL

local function say(line)
  io.stdout:write(line, "\n")
  io.stdout:flush()
end

if scenario == "editor" then
  local ready = false
  vim.api.nvim_create_autocmd("User", {
    pattern = "RecentFilesChanged",
    callback = function()
      local total = 0
      for _, file in ipairs(vim.g.recent_files) do total = total + file.visits end
      say(ready and "total " .. total or "ready")
      ready = true
    end,
  })
  vim.g.recent_database = path
  vim.cmd("runtime plugin/recent.lua")
else
  local host, port = url:match("//(.*):(%d+)")
  require("hostd").open(path):lead("poll", function(db, term)
    local stopped = false
    local function poll()
      if stopped then return end
      local socket = vim.loop.new_tcp()
      socket:connect(host, tonumber(port), function()
        socket:write(("GET /?pid=%d&term=%d HTTP/1.0\r\n\r\n"):format(vim.loop.os_getpid(), term))
        socket:read_start(function()
          socket:close()
          db:collection("news"):incr("polls", "n", 1, poll)
        end)
      end)
    end
    poll()
    return function() stopped = true end
  end, { leaseMs = 3000 })
  say("ready")
end

local input = vim.loop.new_pipe()
input:open(0)
input:read_start(vim.schedule_wrap(function(_, text)
  if not text then return vim.cmd("qall!") end
  for i = 1, 50 do vim.cmd("silent edit file" .. i % 10) end
end))
