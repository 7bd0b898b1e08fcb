package adapter

import (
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
// changes(), which cannot be seen if it changed nothing.
func (c *counters) now(counted bool) sqlite.Counters {
	now := c.db.Counters()
	if !counted && now.Changes == c.entered.Changes && now.Total == c.entered.Total {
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
