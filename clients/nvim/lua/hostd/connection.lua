-- Calls and subscriptions that outlive the child which serves them. Handlers
-- run in libuv callbacks, so they must schedule whatever touches the editor.
local child = require("hostd.child")
local json = require("hostd.json")
local uv = vim.uv or vim.loop

local max_line = 80 * 2 ^ 20
local max_tries = 8
local closed = { kind = "failed", code = "closed", message = "the database is closed" }

---@class hostd.Call
---@field done fun(err?: hostd.Error, result?: hostd.Json)
---@field again? boolean whether another child may be given it
---@field commit? string the id, if it is a commit
---@field line? string
---@field tries? integer how many children it was sent to

---@class hostd.Subscriber
---@field method string
---@field params table sent again at each new start, so it can keep the place to resume from
---@field opened? fun(result: table)
---@field notified? fun(params: table, method: string)
---@field failed fun(err: hostd.Error) ends the subscription
---@field interrupted? fun() the child has died; it subscribes again unless it cancels
---@field takes_leave? boolean closing unsubscribes it, as the end of the input would count as a death

---@class hostd.Subscription
---@field id? integer
---@field ended? boolean
---@field cancel fun(done?: fun())

---@class hostd.Connection
---@field command string
---@field args string[]
---@field last_id integer
---@field calls table<integer, hostd.Call>
---@field subscriptions table<integer, { subscriber: hostd.Subscriber, fail: fun(err: hostd.Error), reopen: fun() }>
---@field child? hostd.Child
---@field restarting? boolean
---@field closed? boolean
local Connection = {}
Connection.__index = Connection

---@param command string
---@param args string[]
---@return hostd.Connection
function Connection.new(command, args)
  return setmetatable({ command = command, args = args, last_id = 0, calls = {}, subscriptions = {} }, Connection)
end

---@param wire { message: string, data: table }
---@return hostd.Error
local function from_wire(wire)
  return { kind = wire.data.kind, code = wire.data.code, id = wire.data.id, message = wire.message }
end

---@param call hostd.Call
---@param why string
---@return hostd.Error
local function unknown_outcome(call, why)
  local remedy = call.commit and "; send the same ops again with id " .. call.commit .. " to settle it" or ""
  return { kind = "unknown_outcome", id = call.commit, message = "outcome unknown: " .. why .. remedy }
end

---@param method string
---@param params table
---@param call hostd.Call
function Connection:request(method, params, call)
  if self.closed then
    return call.done(closed)
  end
  self.last_id = self.last_id + 1
  local ok, line = pcall(json.encode, { jsonrpc = "2.0", id = self.last_id, method = method, params = json.object(params) })
  if not ok or #line >= max_line then
    return call.done({ kind = "invalid", message = "the call cannot be sent: " .. (ok and "it is past the limit of 80 MiB" or line) })
  end
  call.line, call.tries = line .. "\n", 0
  self.calls[self.last_id] = call
  if self.child then
    self:write(call)
  elseif not self.restarting then
    self:start()
  end
end

---@param subscriber hostd.Subscriber
---@return hostd.Subscription
function Connection:subscribe(subscriber)
  local subscription = {}
  function subscription.cancel(done)
    local id = subscription.id
    done = done or function() end
    subscription.ended, subscription.id = true, nil
    if id and self.subscriptions[id] then
      self.subscriptions[id] = nil
      self:request("unsubscribe", { subscription = id }, { done = done }) -- it has ended either way
    else
      done()
    end
  end
  ---@param err hostd.Error
  local function fail(err)
    if not subscription.ended then
      subscription.ended = true
      subscriber.failed(err)
    end
  end
  local function open()
    self:request(subscriber.method, subscriber.params, {
      again = true,
      done = function(err, result)
        if err or self.closed then
          return fail(err or closed)
        end
        subscription.id, result.subscription = result.subscription, nil
        self.subscriptions[subscription.id] = {
          subscriber = subscriber,
          fail = fail,
          reopen = function()
            subscription.id = nil
            if subscriber.interrupted then
              subscriber.interrupted()
            end
            if not subscription.ended then
              open()
            end
          end,
        }
        if subscription.ended then
          subscription.cancel()
        elseif subscriber.opened then
          subscriber.opened(result)
        end
      end,
    })
  end
  open()
  return subscription
end

--- Open calls are still answered.
function Connection:close()
  if self.closed then
    return
  end
  for id, active in pairs(self.subscriptions) do
    if active.subscriber.takes_leave then
      self:request("unsubscribe", { subscription = id }, { done = function() end }) -- it ends either way
    end
  end
  self.closed = true
  for id, active in pairs(self.subscriptions) do
    self.subscriptions[id] = nil
    active.fail(closed)
  end
  if self.child then
    self.child.end_input()
  end
end

---@return boolean
function Connection:committing()
  for _, call in pairs(self.calls) do
    if call.commit then
      return true
    end
  end
  return false
end

---@private
---@param call hostd.Call
function Connection:write(call)
  call.tries = call.tries + 1
  self.child.write(call.line)
end

---@private
---@return integer[] ids in the order of sending
function Connection:open_calls()
  local ids = vim.tbl_keys(self.calls)
  table.sort(ids)
  return ids
end

---@private
function Connection:start()
  self.restarting = false
  if next(self.calls) == nil then
    return
  end
  local refusal
  self.child, refusal = child.start(self.command, self.args, function(message)
    self:receive(message)
  end, function(...)
    self:exited(...)
  end)
  if refusal then
    return self:exited(refusal.message, refusal)
  end
  for _, id in ipairs(self:open_calls()) do
    self:write(self.calls[id])
  end
  if self.closed then
    self.child.end_input()
  end
end

---@private
---@param message table
function Connection:receive(message)
  if message.method then
    local params, id = message.params, message.params.subscription
    local active = self.subscriptions[id]
    params.subscription = nil
    if active and message.method == "error" then
      self.subscriptions[id] = nil
      active.fail(from_wire(params.error))
    elseif active and active.subscriber.notified then
      active.subscriber.notified(params, message.method)
    end
    return
  end
  local call = self.calls[message.id]
  if not call then
    return
  end
  self.calls[message.id] = nil
  if message.result == vim.NIL then
    return call.done()
  elseif not message.error then
    return call.done(nil, message.result)
  end
  local err = from_wire(message.error)
  -- This child wrote nothing, but an earlier one may have.
  local unsure = call.commit and call.tries > 1 and (err.kind == "timeout" or err.kind == "failed")
  call.done(unsure and unknown_outcome(call, err.message) or err)
end

---@private
---@param why string
---@param refusal? hostd.Error
function Connection:exited(why, refusal)
  local tries, refused = 0, self.child and refusal and 1 or 0 -- a try that was refused did nothing
  self.child, self.restarting = nil, true
  for _, id in ipairs(self:open_calls()) do
    local call = self.calls[id]
    if not refusal and call.again and call.tries < max_tries then
      tries = math.max(tries, call.tries)
    else
      self.calls[id] = nil
      local unsure = call.tries > refused and (call.commit or not call.again)
      call.done(unsure and unknown_outcome(call, why) or refusal or { kind = "failed", message = why })
    end
  end
  local interrupted = self.subscriptions
  self.subscriptions = {}
  for _, active in pairs(interrupted) do
    active.reopen()
  end
  local timer = uv.new_timer()
  timer:start(10 * 2 ^ tries, 0, function()
    timer:close()
    self:start()
  end)
end

return Connection
