package dropin

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/hostd/hostd"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "app.db") }

func openPool(t *testing.T, driver, dsn string) *sql.DB {
	t.Helper()
	pool, err := sql.Open(driver, dsn)
	check(t, err)
	t.Cleanup(func() { check(t, pool.Close()) })
	return pool
}

func openMember(t *testing.T, path string, options ...hostd.Option) *hostd.DB {
	t.Helper()
	db, err := hostd.Open(t.Context(), path, options...)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func memberOf(t *testing.T, pool *sql.DB) *hostd.DB {
	t.Helper()
	db, err := hostd.From(pool)
	check(t, err)
	return db
}

func exec(t *testing.T, pool *sql.DB, text string, args ...any) {
	t.Helper()
	_, err := pool.ExecContext(t.Context(), text, args...)
	check(t, err)
}

// want compares a query's rows, as "1 a; 2 b".
func want(t *testing.T, pool *sql.DB, query, rows string) {
	t.Helper()
	result, err := pool.QueryContext(t.Context(), query)
	check(t, err)
	all, err := readAll(result)
	check(t, err)
	var lines []string
	for _, row := range all {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(row...)))
	}
	if got := strings.Join(lines, "; "); got != rows {
		t.Errorf("%s gives %q, not %q", query, got, rows)
	}
}

func readAll(rows *sql.Rows) (all [][]any, err error) {
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		row, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		err = rows.Scan(places...)
		all = append(all, row)
	}
	if err != nil {
		return all, err
	}
	return all, rows.Err()
}

func version(t *testing.T, db *hostd.DB) int64 {
	t.Helper()
	v, err := db.Version(t.Context())
	check(t, err)
	return v
}
