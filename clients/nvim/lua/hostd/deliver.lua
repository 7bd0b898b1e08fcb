-- Brings results from libuv callbacks to the main loop, where plugins may use the editor's API.
local M = {}

--- With no callback, an error is shown instead.
---@param callback? hostd.Callback
---@return hostd.Callback
function M.result(callback)
  return vim.schedule_wrap(function(err, result)
    if callback then
      callback(err, result)
    elseif err then
      vim.notify("hostd: " .. err.message, vim.log.levels.ERROR)
    end
  end)
end

--- Subscribes, and calls back with each item until the subscription fails or is stopped.
---@param connection hostd.Connection
---@param callback hostd.Callback
---@param describe fun(emit: fun(item?: table)): { method: string, params: table, opened?: function, notified?: function }
---@return fun() stop
function M.stream(connection, callback, describe)
  local stopped = false
  local deliver = vim.schedule_wrap(function(err, item)
    if not stopped and not connection.closed then
      callback(err, item)
    end
  end)
  local subscriber = describe(function(item)
    deliver(nil, item)
  end)
  subscriber.failed = deliver
  local subscription = connection:subscribe(subscriber)
  return function()
    stopped = true
    subscription.cancel()
  end
end

return M
