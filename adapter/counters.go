package adapter

import (
	"context"
	"errors"

	"github.com/hostd/hostd/internal/sqlite"
)

// counters keeps hostd's own writes, such as to its log, out of what changes(),
// total_changes() and last_insert_rowid() tell a user's statement. Whatever moves
// SQLite's counters between two such statements is hostd's.
type counters struct {
	db sqlite.Conn
	// shown is what the user last saw, and entered what SQLite had at that moment.
	shown, entered sqlite.Counters
}

func (c *counters) install(db sqlite.Conn) error {
	c.db = db
	return errors.Join(
		db.CreateCounter("changes", func() int64 { return c.now(false).Changes }),
		db.CreateCounter("total_changes", func() int64 { return c.now(false).Total }),
	)
}

// enter comes before a user's statement.
func (c *counters) enter() {
	if c.entered = c.db.Counters(); c.entered.Rowid != c.shown.Rowid {
		c.db.SetLastRowid(c.shown.Rowid)
	}
}

// now is what the user sees during a statement. counted says that it has set
// changes() if it ran at all, which cannot be seen if it changed nothing.
func (c *counters) now(counted bool) sqlite.Counters {
	now := c.db.Counters()
	unmoved := now.Changes == c.entered.Changes && now.Total == c.entered.Total
	if unmoved && (!counted || now.Changes != 0) {
		now.Changes = c.shown.Changes
	}
	now.Total += c.shown.Total - c.entered.Total
	return now
}

// leave comes after a user's statement that may have written.
func (c *counters) leave(counted bool) {
	c.shown = c.now(counted)
	c.entered = c.db.Counters()
}

// restoreChanges gives SQLite's own changes() the value that the user last saw.
// Triggers set it and put it back as they run, which now cannot follow. Only a write
// sets it, so this replaces the row of hostd_info with itself that many times.
func (c *Conn) restoreChanges(ctx context.Context) error {
	c.mu.Lock()
	wanted := c.user.counters.shown.Changes
	same := c.db != nil && c.db.Counters().Changes == wanted
	c.mu.Unlock()
	if same {
		return nil
	}
	return c.Script(ctx, `WITH RECURSIVE times(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM times LIMIT ?)
		REPLACE INTO main.hostd_info(rowid, format, identity, synchronous, log_commits, log_bytes, receipt_ms)
		SELECT info.rowid, info.* FROM times, main.hostd_info AS info`, wanted)
}
