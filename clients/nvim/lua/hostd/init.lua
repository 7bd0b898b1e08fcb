-- Live state, locks and run-once jobs, shared between editors. No call blocks:
-- each takes a callback, which runs on the main loop with an error or a result.
local Collection = require("hostd.collection")
local Connection = require("hostd.connection")
local Queue = require("hostd.queue")
local coordination = require("hostd.coordination")
local deliver = require("hostd.deliver")
local json = require("hostd.json")
local sync_calls = require("hostd.sync")
local uv = vim.uv or vim.loop

---@alias hostd.Json boolean|number|string|table|userdata vim.NIL is null
---@alias hostd.Callback fun(err?: hostd.Error, result?: hostd.Json)

--- Every kind but unknown_outcome means that nothing was written.
---@class hostd.Error
---@field kind "failed"|"invalid"|"not_found"|"conflict"|"timeout"|"unknown_outcome"
---@field message string
---@field code? string a finer cause, such as "version", "fenced", "locked" or "not_installed"
---@field id? string with an unknown outcome, the id under which to send the same ops again

---@class hostd.Database
---@field path string
---@field connection hostd.Connection
---@field fence? { role: string, term: integer }
---@field claim? { job: integer, claim: integer }
local Database = vim.tbl_extend("error", {}, sync_calls)
Database.__index = Database

local M = {}

--- The open databases, for :checkhealth.
---@type table<hostd.Database, true>
M.databases = {}

--- How long quitting waits for commits that are still open.
local quit_wait_ms = 1000

vim.api.nvim_create_autocmd("VimLeave", {
  group = vim.api.nvim_create_augroup("hostd", {}),
  callback = function()
    for db in pairs(M.databases) do
      db:close()
      vim.wait(quit_wait_ms, function()
        return not db.connection:committing()
      end, 5)
    end
  end,
})

--- Opens a database, and creates it if need be. hostd starts with the first call.
---@param path string
---@param options? { command?: string, name?: string } command defaults to vim.g.hostd_command, and then to hostd on PATH
---@return hostd.Database
function M.open(path, options)
  options, path = options or {}, vim.fn.fnamemodify(path, ":p")
  vim.fn.mkdir(vim.fn.fnamemodify(path, ":h"), "p") -- stdpath("data") may not exist yet
  local args = { "rpc", "--db=" .. path, "--member-name=" .. (options.name or "nvim") }
  local db = setmetatable({ path = path, connection = Connection.new(options.command or vim.g.hostd_command or "hostd", args) }, Database)
  M.databases[db] = true
  return db
end

--- Ends subscriptions, roles and locks. Open calls are still answered.
function Database:close()
  M.databases[self] = nil
  self.connection:close()
end

---@param name string
---@return hostd.Collection
function Database:collection(name)
  return setmetatable({ db = self, name = name }, Collection)
end

---@param name string
---@return hostd.Queue
function Database:queue(name)
  return setmetatable({ db = self, name = name }, Queue)
end

---@return string
local function new_id()
  return (("%02x"):rep(16):format(uv.random(16):byte(1, 16)))
end

--- Applies the ops whole or not at all, once, and in the order of the calls.
---@param ops table[]
---@param callback? fun(err?: hostd.Error, receipt?: { id: string, version: integer, duplicate: boolean, results?: hostd.Json[] })
---@param options? { id?: string, timeoutMs?: integer }
function Database:commit(ops, callback, options)
  local params = vim.tbl_extend("force", { id = new_id() }, options or {}, { ops = json.ops(ops), fence = self.fence, claim = self.claim })
  self.connection:request("commit", params, { again = true, commit = params.id, done = deliver.result(callback) })
end

---@alias hostd.UndoResult { rows: integer, conflicts?: { version: integer, collection: string, key: string, row: string, fields?: string[] }[] }

--- Takes back commits, and leaves later changes to other fields alone. To redo, undo the receipt's version.
--- Where something has changed since, it fails with the code "undo_conflict", unless force overwrites that, or partial skips it.
---@param versions integer[]
---@param callback? fun(err?: hostd.Error, receipt?: { id: string, version: integer, results: hostd.UndoResult[] })
---@param options? { force?: boolean, partial?: boolean, id?: string, timeoutMs?: integer }
function Database:undo(versions, callback, options)
  options = options or {}
  local op = { op = "undo", versions = versions, force = options.force, partial = options.partial }
  self:commit({ op }, callback, { id = options.id, timeoutMs = options.timeoutMs })
end

--- Says what undo would do, or fails as it would, and writes nothing.
---@param versions integer[]
---@param callback fun(err?: hostd.Error, preview?: hostd.UndoResult|{ changes: table[] })
---@param options? { force?: boolean, partial?: boolean }
function Database:preview_undo(versions, callback, options)
  self:read("previewUndo", vim.tbl_extend("force", options or {}, { versions = versions }), callback)
end

--- Lists the collections that keep their history.
---@param callback fun(err?: hostd.Error, histories?: { collection: string, since: integer, bytes: integer, maxAgeMs: integer, maxBytes: integer }[])
function Database:histories(callback)
  self:read("histories", {}, callback)
end

--- Calls any method of the stdio protocol. It is not sent again if hostd dies.
---@param method string
---@param params table
---@param callback? hostd.Callback
function Database:request(method, params, callback)
  self.connection:request(method, params, { done = deliver.result(callback) })
end

--- Is request for a method that can be sent again.
---@param method string
---@param params table
---@param callback? hostd.Callback
function Database:read(method, params, callback)
  self.connection:request(method, params, { again = true, done = deliver.result(callback) })
end

--- Calls back with each notification of any method that subscribes, and at each
--- start with its answer, under its own name.
---@param method string
---@param params table
---@param callback fun(err?: hostd.Error, item?: { method: string, params: table })
---@return fun() stop
function Database:subscribe(method, params, callback)
  return deliver.stream(self.connection, callback, function(emit)
    ---@param news table
    ---@param name? string
    local function pass(news, name)
      emit({ method = name or method, params = news })
    end
    return { method = method, params = params, opened = pass, notified = pass }
  end)
end

---@param callback fun(err?: hostd.Error, status?: table)
function Database:status(callback)
  self:read("status", {}, callback)
end

--- Calls back with every commit, once and in order. After a reset, read afresh what you keep.
---@param options { collection?: string, since?: integer, database?: string }
---@param callback fun(err?: hostd.Error, commit?: { version: integer, id?: string, changes?: table[], reset?: true })
---@return fun() stop
function Database:watch(options, callback)
  local place, database = vim.deepcopy(options), nil
  return deliver.stream(self.connection, callback, function(emit)
    return {
      method = "watch",
      params = place,
      opened = function(result)
        database = result.database
        place.since, place.database = place.since or result.version, place.database or database
      end,
      notified = function(commit)
        place.since, place.database = commit.version, database
        emit(commit)
      end,
    }
  end)
end

--- After a reset, forget all members: those that are there join again.
---@param callback fun(err?: hostd.Error, event?: { event: "joined"|"left"|"leader"|"reset", member?: table, leader?: table })
---@return fun() stop
function Database:presence(callback)
  return deliver.stream(self.connection, callback, function(emit)
    return {
      method = "presence",
      params = {},
      notified = emit,
      interrupted = function()
        emit({ event = "reset" })
      end,
    }
  end)
end

---@param channel string
---@param value hostd.Json
---@param callback? hostd.Callback
function Database:publish(channel, value, callback)
  self:request("publish", { channel = channel, value = value }, callback)
end

---@param channel string
---@param callback fun(err?: hostd.Error, message?: { channel: string, from: string, value: hostd.Json })
---@return fun() stop
function Database:listen(channel, callback)
  return deliver.stream(self.connection, callback, function(emit)
    return { method = "listen", params = { channel = channel }, notified = emit }
  end)
end

--- Calls back once the lock is held, and again with an error if it is lost.
---@param name string
---@param options { shared?: boolean, try?: boolean, timeoutMs?: integer }
---@param callback fun(err?: hostd.Error, release?: fun(released?: fun()))
function Database:lock(name, options, callback)
  coordination.lock(self.connection, vim.tbl_extend("force", options, { name = name }), callback)
end

--- Returns the database with a further fence on its commits.
---@param fences { fence?: table, claim?: table }
---@return hostd.Database
function Database:fenced(fences)
  return setmetatable(vim.tbl_extend("force", self, fences), Database)
end

--- Calls start whenever this editor wins the role, with a database whose commits
--- are fenced. The function that start returns is called when the role is lost.
---@param role string
---@param start fun(db: hostd.Database, term: integer): fun()?
---@param options? { leaseMs?: integer } how long the editor may be frozen and keep the role; 10,000 by default
---@return fun() withdraw
function Database:lead(role, start, options)
  return coordination.lead(self.connection, role, options and options.leaseMs or 10000, function(term)
    return start(self:fenced({ fence = { role = role, term = term } }), term)
  end)
end

return M
