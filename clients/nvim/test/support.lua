local hostd = require("hostd")

local function eventually(condition)
  assert(vim.wait(30000, condition, 2), "the wait timed out")
end

local function same(got, want)
  assert(vim.deep_equal(got, want), "got " .. vim.inspect(got) .. ", want " .. vim.inspect(want))
end

-- await calls a method with a callback as its last argument, and returns the result and the error.
local function await(object, method, ...)
  local args, outcome = { ... }, nil
  table.insert(args, function(err, result)
    outcome = { err = err, result = result, fast = vim.in_fast_event() }
  end)
  object[method](object, unpack(args))
  assert(not outcome, "the callback ran before the call returned")
  eventually(function() return outcome end)
  assert(not outcome.fast, "the callback ran off the main loop")
  return outcome.result, outcome.err
end

local function kind(_, err) return err and err.kind .. "/" .. (err.code or "") end

local function collect(into)
  return function(err, item) table.insert(into, err or item) end
end

local function child_of(db)
  local status = await(db, "status")
  return vim.tbl_filter(function(m) return m.id == status.member end, status.members)[1].pid
end

-- run gives each test a function that opens its database, or another file, and then quits the editor.
local function run(tests)
  local failed = false
  for name, test in pairs(tests) do
    local ok, problem = xpcall(test, debug.traceback, function(options, file) return hostd.open(name .. (file or "") .. ".db", options) end)
    io.stdout:write(ok and "ok " or "FAILED ", name, "\n", ok and "" or problem .. "\n")
    failed = failed or not ok
    for db in pairs(hostd.databases) do db:close() end
  end
  vim.cmd(failed and "cquit" or "qall!")
end

return { eventually = eventually, same = same, await = await, kind = kind, collect = collect, child_of = child_of, run = run }
