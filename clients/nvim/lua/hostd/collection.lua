local deliver = require("hostd.deliver")
local sources = require("hostd.source")

---@alias hostd.Key string|integer

---@class hostd.Row
---@field key string
---@field value table
---@field version integer

---@class hostd.Query
---@field where? string|table
---@field args? hostd.Json[]
---@field orderBy? string|table
---@field limit? integer
---@field offset? integer
---@field after? string
---@field groupBy? string|table
---@field select? string|table

---@class hostd.WriteOptions
---@field id? string
---@field timeoutMs? integer
---@field ifVersion? integer
---@field ifExists? boolean
---@field ttlMs? integer
---@field unset? string[]

--- old is vim.NIL if the commit created the row, and value if it deleted it.
---@class hostd.Revision
---@field version integer
---@field time string
---@field by string
---@field key string
---@field old table|userdata
---@field value table|userdata

---@class hostd.Collection
---@field db hostd.Database
---@field name string
local Collection = {}
Collection.__index = Collection

---@private
---@param fields? table
---@return table
function Collection:about(fields)
  return vim.tbl_extend("force", fields or {}, { collection = self.name })
end

--- Commits one op. Two of the options belong to the commit, and the rest to the op.
---@private
---@param op table
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:write(op, callback, options)
  op = vim.tbl_extend("keep", self:about(op), options or {})
  local of_commit = { id = op.id, timeoutMs = op.timeoutMs }
  op.id, op.timeoutMs = nil, nil
  self.db:commit({ op }, callback, of_commit)
end

--- Passes a callback the one result of a receipt.
---@param callback? hostd.Callback
---@return hostd.Callback?
local function with_result(callback)
  return callback and function(err, receipt) callback(err, receipt and receipt.results[1]) end
end

---@param key hostd.Key
---@param value table
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:put(key, value, callback, options)
  self:write({ op = "put", key = key, value = value }, callback, options)
end

---@param key hostd.Key
---@param value table
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:insert(key, value, callback, options)
  self:write({ op = "insert", key = key, value = value }, callback, options)
end

--- Inserts under a new key that sorts by time.
---@param value table
---@param callback? fun(err?: hostd.Error, key?: string)
---@param options? hostd.WriteOptions
function Collection:add(value, callback, options)
  self:write({ op = "insert", generateKey = true, value = value }, with_result(callback), options)
end

---@param key hostd.Key
---@param fields table
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:patch(key, fields, callback, options)
  self:write({ op = "patch", key = key, value = fields }, callback, options)
end

---@param key hostd.Key
---@param field string
---@param by? number
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:incr(key, field, by, callback, options)
  self:write({ op = "incr", key = key, field = field, by = by }, callback, options)
end

---@param key hostd.Key
---@param callback? hostd.Callback
---@param options? hostd.WriteOptions
function Collection:delete(key, callback, options)
  self:write({ op = "delete", key = key }, callback, options)
end

--- Patches the rows of a query in one step.
---@param query hostd.Query
---@param fields table
---@param callback? fun(err?: hostd.Error, patched?: { key: string, value: table }[])
---@param options? hostd.WriteOptions
function Collection:update_query(query, fields, callback, options)
  self:write(vim.tbl_extend("force", query, { op = "update", value = fields }), with_result(callback), options)
end

---@param query hostd.Query
---@param callback? fun(err?: hostd.Error, removed?: integer)
---@param options? hostd.WriteOptions
function Collection:delete_query(query, callback, options)
  self:write(vim.tbl_extend("force", query, { op = "delete" }), with_result(callback), options)
end

--- Adds an index unless it exists, so it can be called at every start.
---@param index { fields: string|table, where?: string|table, unique?: boolean, timeoutMs?: integer }
---@param callback? fun(err?: hostd.Error, result?: { added: boolean })
function Collection:add_index(index, callback)
  self.db:read("addIndex", self:about(index), callback)
end

---@param key hostd.Key
---@param callback fun(err?: hostd.Error, row?: hostd.Row)
function Collection:get(key, callback)
  self.db:read("get", self:about({ key = key }), callback)
end

---@param query hostd.Query
---@param callback fun(err?: hostd.Error, page?: { rows: hostd.Row[], version: integer, next?: string })
function Collection:query(query, callback)
  self.db:read("query", self:about(query), callback)
end

---@param filter { where?: string|table, args?: hostd.Json[] }
---@param callback fun(err?: hostd.Error, count?: integer)
function Collection:count(filter, callback)
  self.db:read("count", self:about(filter), callback)
end

--- Its reads fail with the code "history_gone" if that version is not kept.
---@class hostd.Past
---@field db hostd.Database
---@field name string
---@field version integer
local Past = { get = Collection.get, query = Collection.query, count = Collection.count }
Past.__index = Past

---@private
---@param fields table
---@return table
function Past:about(fields)
  return vim.tbl_extend("force", fields, { collection = self.name, at = self.version })
end

--- The collection as it was at a version, for get, query and count.
---@param version integer
---@return hostd.Past
function Collection:at(version)
  assert(type(version) == "number", "a version is a number")
  return setmetatable({ db = self.db, name = self.name, version = version }, Past)
end

--- Has each later write recorded, for history, at and undo. It can be called at every start.
---@param retention? { ageMs?: integer, bytes?: integer }
---@param callback? hostd.Callback
function Collection:keep_history(retention, callback)
  self.db:read("keepHistory", self:about(retention), callback)
end

--- Calls back once, with the revisions of a row or of all, oldest first.
---@param options { key?: hostd.Key, after?: integer }
---@param callback fun(err?: hostd.Error, revisions?: hostd.Revision[])
function Collection:history(options, callback)
  local all = {}
  ---@param after? integer
  local function read(after)
    self.db:read("history", self:about({ key = options.key, after = after }), function(err, page)
      if err then
        return callback(err)
      end
      vim.list_extend(all, page.revisions)
      if page.more then
        return read(all[#all].version)
      end
      callback(nil, all)
    end)
  end
  read(options.after)
end

--- Erases the past of a row, or with { all = true } of all rows.
---@param what { key: hostd.Key }|{ all: true }
---@param callback? hostd.Callback
function Collection:purge_history(what, callback)
  local key = what.key or not what.all and vim.NIL or nil -- null is refused, so a nil key purges nothing
  self.db:read("purgeHistory", self:about({ key = key }), callback)
end

--- Erases the history, and keeps no more.
---@param callback? hostd.Callback
function Collection:drop_history(callback)
  self.db:read("dropHistory", self:about(), callback)
end

---@param rows hostd.Row[]
---@param diffs table[]
---@return hostd.Row[]
local function apply(rows, diffs)
  local replaced, result = {}, {}
  for _, diff in ipairs(diffs) do
    replaced[diff.from + 1] = true
    if diff.index >= 0 then
      result[diff.index + 1] = { key = diff.key, value = diff.value, version = diff.version, meta = diff.meta }
    end
  end
  local place = 1
  for i, row in ipairs(rows) do
    if not replaced[i] then
      while result[place] do
        place = place + 1
      end
      result[place] = row
    end
  end
  return result
end

--- Calls back with the whole result, at first and whenever it changes.
---@param query hostd.Query
---@param callback fun(err?: hostd.Error, result?: { rows: hostd.Row[], version: integer, diffs?: table[] })
---@return fun() stop
function Collection:live(query, callback)
  local rows = {}
  return deliver.stream(self.db.connection, callback, function(emit)
    ---@param result table
    local function update(result)
      rows = result.rows or apply(rows, result.diffs)
      result.rows = vim.list_extend({}, rows) -- the plugin may sort its own
      emit(result)
    end
    return { method = "live", params = self:about(query), opened = update, notified = update }
  end)
end

--- Calls back once the collection's source has loaded the rows, and with an error whenever loading fails.
---@param what hostd.Query|{ key: hostd.Key }
---@param callback fun(err?: hostd.Error)
---@return fun() release
function Collection:demand(what, callback)
  return sources.demand(self.db.connection, self:about(what), callback)
end

--- Calls back with each result of a remote query. More may follow an error whose code is "source" or "retryable".
---@param query { name: string, args?: hostd.Json, id?: string }
---@param callback hostd.Callback
---@return fun() stop
function Collection:ask(query, callback)
  return sources.ask(self.db.connection, self:about(query), callback)
end

--- Stands for owner of the collection, and runs the source whenever it is.
---@param source hostd.Source
---@param options? { schema?: integer, leaseMs?: integer, on_error?: fun(err: hostd.Error) }
---@return fun() withdraw
function Collection:source(source, options)
  return sources.register(self.db.connection, self.name, source, options or {})
end

return Collection
