-- Recent files, shared live between all open editors. :Recent picks one, and
-- vim.g.recent_files has them for a status line or a start screen.
local db = require("hostd").open(vim.g.recent_database or vim.fn.stdpath("data") .. "/recent.db")

db:collection("files"):live({ orderBy = "at desc", limit = 50 }, function(err, result)
  if err then
    return vim.notify("recent files: " .. err.message, vim.log.levels.WARN)
  end
  vim.g.recent_files = vim.tbl_map(function(row)
    return { path = row.key, visits = row.value.visits }
  end, result.rows)
  vim.api.nvim_exec_autocmds("User", { pattern = "RecentFilesChanged", modeline = false })
end)

vim.api.nvim_create_autocmd("BufEnter", {
  group = vim.api.nvim_create_augroup("recent", {}),
  callback = function(event)
    local path = vim.api.nvim_buf_get_name(event.buf)
    if path == "" or vim.bo[event.buf].buftype ~= "" then
      return
    end
    local seconds, microseconds = (vim.uv or vim.loop).gettimeofday()
    db:commit({
      { op = "incr", collection = "files", key = path, field = "visits" },
      { op = "patch", collection = "files", key = path, value = { at = seconds + microseconds / 1e6 } },
    }, function() end) -- a missed visit is not worth a message
  end,
})

vim.api.nvim_create_user_command("Recent", function()
  vim.ui.select(vim.g.recent_files or {}, {
    prompt = "Recent files",
    format_item = function(file)
      return ("%s (%d)"):format(vim.fn.fnamemodify(file.path, ":~:."), file.visits)
    end,
  }, function(file)
    if file then
      vim.cmd("edit " .. vim.fn.fnameescape(file.path))
    end
  end)
end, { desc = "Open a file that any editor visited lately" })
