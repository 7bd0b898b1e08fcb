package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
)

// With PRAGMA writable_schema a statement can edit any row of sqlite_schema, and
// the authorizer cannot see which. Dumps do so to add virtual tables, and some
// migrators to drop everything. hostd's own rows are put back after such a statement.

// keepCatalog returns a function that restores hostd's rows to what they are now.
func (c *Conn) keepCatalog(ctx context.Context) (restore func() error, err error) {
	var own [][]driver.Value
	err = c.QueryEach(ctx, `SELECT rowid, type, name, tbl_name, rootpage, sql FROM main.sqlite_schema WHERE tbl_name GLOB 'hostd_*'`, nil,
		func(r Record) bool {
			own = append(own, slices.Clone(r))
			return true
		})
	return func() error {
		for _, row := range own {
			if err := c.Script(context.WithoutCancel(ctx), `REPLACE INTO main.sqlite_schema(rowid, type, name, tbl_name, rootpage, sql)
				VALUES(?, ?, ?, ?, ?, ?)`, row...); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func (s *Statement) executeSparingCatalog(ctx context.Context, args []driver.NamedValue, read func(Rows) error) (Effect, error) {
	if !s.editsCatalog || !s.ChangesRows() || s.conn.RefusesWrites() {
		return s.execute(ctx, args, read)
	}
	restore, err := s.conn.keepCatalog(ctx)
	if err != nil {
		return Effect{}, err
	}
	effect, err := s.execute(ctx, args, read)
	if !s.conn.InTransaction() { // SQLite has rolled it back
		return effect, err
	}
	return effect, cmp.Or(restore(), err)
}
