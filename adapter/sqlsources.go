package adapter

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"
)

// Sources says what the result of a read depends on.
type Sources struct {
	// Tables are the application's ordinary ones, whose writes the log names.
	Tables []string
	// Documents says that it reads the rows of collections.
	Documents bool
	// Anything says that any write may change it: it reads what the log does not
	// name, such as a virtual table, a pragma or one of SQLite's own tables.
	Anything bool
}

// Sources reads the statement's program for the tables that it opens. The
// authorizer would not do: it hears nothing of one that is joined by USING alone.
// Call it in a transaction, as tables are known by their root pages.
func (s *Statement) Sources(ctx context.Context, args []driver.NamedValue) (Sources, error) {
	if s.Verb == "PRAGMA" || s.Verb == "EXPLAIN" {
		return Sources{Anything: true}, nil
	}
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		values[i] = arg.Value
	}
	roots, virtual := map[int64]bool{}, map[string]bool{}
	if err := s.conn.QueryEach(ctx, "EXPLAIN "+s.text, values, func(r Record) bool {
		const opcode, p2, p3, p4 = 1, 3, 4, 5
		switch r.Text(opcode) {
		case "OpenRead", "ReopenIdx":
			if r.Int(p3) == 0 { // the main database
				roots[r.Int(p2)] = true
			}
		case "VOpen":
			virtual[r.Text(p4)] = true
		}
		return true
	}); err != nil {
		return Sources{}, err
	}
	const schemaRoot = 1
	sources := Sources{Anything: roots[schemaRoot] || len(virtual) > s.pureVirtualTables()}
	err := s.conn.QueryEach(ctx, `SELECT rootpage, tbl_name, tbl_name IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
		FROM main.sqlite_schema WHERE rootpage > 0`, nil, func(r Record) bool {
		switch table, shadow := r.Text(1), r.Int(2) != 0; {
		case !roots[r.Int(0)]:
		case table == "hostd_rows" || table == expiryTable:
			sources.Documents = true
		case shadow || reserved(table) || strings.HasPrefix(table, "sqlite_"):
			sources.Anything = true
		default:
			sources.Tables = addName(sources.Tables, table)
		}
		return true
	})
	return sources, err
}

// pureVirtualTables counts those that the statement reads whose rows come from their arguments alone.
func (s *Statement) pureVirtualTables() (n int) {
	for _, table := range s.reads {
		if slices.Contains([]string{"json_each", "json_tree", "jsonb_each", "jsonb_tree"}, table) {
			n++
		}
	}
	return n
}
