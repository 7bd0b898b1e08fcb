local deliver = require("hostd.deliver")
local uv = vim.uv or vim.loop

local M = {}

---@param connection hostd.Connection
---@param params table
---@param callback fun(err?: hostd.Error, release?: fun(released?: fun()))
function M.lock(connection, params, callback)
  local tell, subscription = deliver.result(callback), nil
  subscription = connection:subscribe({
    method = "lock",
    params = params,
    opened = function()
      tell(nil, function(released)
        subscription.cancel(released and function()
          vim.schedule(released)
        end)
      end)
    end,
    interrupted = function()
      subscription.cancel()
      tell({ kind = "failed", message = ("lock %q was lost when hostd died"):format(params.name) })
    end,
    failed = tell,
  })
end

---@param connection hostd.Connection
---@param role string
---@param timeout_ms integer
---@param start fun(term: integer): fun()?
---@return fun() withdraw
function M.lead(connection, role, timeout_ms, start)
  local subscription, heartbeat, stop
  local function renew()
    if subscription.id then
      connection:request("renew", { subscription = subscription.id }, { done = function() end }) -- the subscription hears of any trouble
    end
  end
  local function depose()
    local stopping = stop
    if heartbeat then
      heartbeat:close()
    end
    heartbeat, stop = nil, nil
    if type(stopping) == "function" then
      stopping()
    end
  end
  subscription = connection:subscribe({
    method = "lead",
    params = { role = role, leaseMs = timeout_ms },
    -- Renewals pass through the main loop, so that an editor that is stuck loses the role.
    notified = vim.schedule_wrap(function(params, method)
      renew()
      depose()
      if method == "elected" and not subscription.ended then
        heartbeat = uv.new_timer()
        heartbeat:start(0, math.floor(timeout_ms * 0.3), vim.schedule_wrap(renew))
        stop = start(params.term)
        if subscription.ended then -- the job has withdrawn itself
          depose()
        end
      end
    end),
    interrupted = vim.schedule_wrap(depose),
    failed = function(err)
      vim.schedule(depose)
      deliver.result()(err.code ~= "closed" and err or nil)
    end,
  })
  return function()
    depose()
    subscription.cancel()
  end
end

return M
