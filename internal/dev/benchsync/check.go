package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/hostd/hostd"
)

// rows are the documents of a scope, by key.
type rows map[string]string

// check fails unless the server has a row for each commit, and every machine just the server's rows of its scope.
func (f *fleet) check(ctx context.Context) error {
	scopes, total, err := f.serverRows(ctx)
	if err != nil {
		return err
	}
	if total != f.commits() {
		return fmt.Errorf("the server has %d rows after %d commits", total, f.commits())
	}
	return f.each(ctx, func(ctx context.Context, m *machine) error {
		want, count := scopes[m.scope], 0
		for row, err := range hostd.NewCollection[json.RawMessage](m.db, collection).All(ctx) {
			if err != nil {
				return err
			}
			if count++; string(row.Value) != want[row.Key] {
				return fmt.Errorf("its row %q is %s, and the server's is %q", row.Key, row.Value, want[row.Key])
			}
		}
		if count != len(want) {
			return fmt.Errorf("it has %d of the server's %d rows", count, len(want))
		}
		return nil
	})
}

func (f *fleet) serverRows(ctx context.Context) (scopes map[string]rows, total int, err error) {
	scopes = map[string]rows{}
	err = withConn(ctx, f.address, func(conn *pgx.Conn) error {
		var scope, key, value string
		found, _ := conn.Query(ctx, "SELECT scope, key, value::text FROM hostd.rows") // ForEachRow reports the error
		_, err := pgx.ForEachRow(found, []any{&scope, &key, &value}, func() error {
			if scopes[scope] == nil {
				scopes[scope] = rows{}
			}
			scopes[scope][key] = value
			total++
			return nil
		})
		return err
	})
	return scopes, total, err
}
