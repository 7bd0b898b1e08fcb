package library

import (
	"database/sql"
	"testing"

	"github.com/hostd/hostd/hostdtest"
)

// oneConnection returns a pool whose calls all share a connection, and a way to
// see what other processes would find in its table t.
func oneConnection(t *testing.T) (pool *sql.DB, stored func() string) {
	g := hostdtest.New(t)
	pool, outside := g.Open().SQL(), plain(t, g.Path)
	pool.SetMaxOpenConns(1)
	must(pool.Exec(`CREATE TABLE t(n UNIQUE)`))(t)
	return pool, func() (all string) {
		check(t, outside.QueryRow(`SELECT json_group_array(n) FROM t`).Scan(&all))
		return all
	}
}

func TestAFailedScriptRollsBackTheTransactionThatItBegan(t *testing.T) {
	ways := map[string]func(*sql.DB, string) error{
		"Exec": func(pool *sql.DB, script string) error { _, err := pool.Exec(script); return err },
		"Query": func(pool *sql.DB, script string) error {
			result, err := pool.Query(script)
			if err != nil {
				return err
			}
			defer result.Close()
			for result.Next() {
			}
			return result.Err()
		},
	}
	for way, run := range ways {
		for name, rest := range map[string]string{
			"a constraint":   `INSERT INTO t VALUES(1); COMMIT`,
			"bad syntax":     `INSERT INTO; COMMIT`,
			"a rollback":     `INSERT OR ROLLBACK INTO t VALUES(1); COMMIT`,
			"a second BEGIN": `BEGIN; COMMIT`,
			"the last write": `INSERT INTO t VALUES(1)`,
			"the first row":  `SELECT json('{')`,
			"a later row":    `SELECT json(column1) FROM (VALUES('1'), ('{'))`,
		} {
			t.Run(way+"/"+name, func(t *testing.T) {
				pool, stored := oneConnection(t)
				if run(pool, `BEGIN; INSERT INTO t VALUES(1); `+rest) == nil {
					t.Fatal("the script did not fail")
				}
				if must(pool.Exec(`INSERT INTO t VALUES(2)`))(t); stored() != "[2]" {
					t.Errorf("the table has %s", stored())
				}
			})
		}
	}
}

func TestAFailedScriptLeavesAnEarlierTransactionOpen(t *testing.T) {
	pool, stored := oneConnection(t)
	must(pool.Exec(`BEGIN; INSERT INTO t VALUES(1)`))(t)
	for _, script := range []string{`INSERT INTO t VALUES(2); INSERT INTO t VALUES(1)`, `BEGIN; COMMIT`, `COMMIT; BEGIN; INSERT INTO t VALUES(3); fail`} {
		if stored() != "[]" {
			t.Errorf("before %s the table has %s", script, stored())
		}
		if _, err := pool.Exec(script); err == nil {
			t.Fatalf("%s did not fail", script)
		}
	}
	if must(pool.Exec(`INSERT INTO t VALUES(4)`))(t); stored() != "[1,2,4]" {
		t.Errorf("the table has %s", stored())
	}
}
