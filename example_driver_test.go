package hostd_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/hostd/hostd"
)

func ExampleFrom() {
	ctx, dsn := context.Background(), ":memory:"
	pool, err := sql.Open("hostd", dsn) // was: sql.Open("sqlite3", dsn)
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	if _, err := pool.Exec(`CREATE TABLE notes(body); INSERT INTO notes VALUES('buy milk')`); err != nil {
		panic(err)
	}

	db, err := hostd.From(pool)
	if err != nil {
		panic(err)
	}
	for result, err := range db.LiveSQL(ctx, `SELECT count(*) FROM notes WHERE body LIKE :word`, sql.Named("word", "%milk%")) {
		var count int
		if err == nil {
			err = result.Rows[0].Scan(&count)
		}
		fmt.Println(count, err)
		break
	}
	// Output: 1 <nil>
}

func ExampleSQLiteDriver() {
	sql.Register("mine", &hostd.SQLiteDriver{ // was: &sqlite3.SQLiteDriver{
		ConnectHook: func(c *sqlite3.SQLiteConn) error { return c.RegisterFunc("shout", strings.ToUpper, true) },
	})
	pool, err := sql.Open("mine", ":memory:")
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	var loud string
	err = pool.QueryRow(`SELECT shout('héllo')`).Scan(&loud)
	fmt.Println(loud, err)
	// Output: HÉLLO <nil>
}
