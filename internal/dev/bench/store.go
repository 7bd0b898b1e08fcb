package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd"
)

// document is a row of 200 bytes as JSON.
type document struct {
	Stamp int64  `json:"stamp"`
	Text  string `json:"text"`
}

var filler = strings.Repeat("x", 161)

// database names one of the benchmark's files.
type database struct {
	Plain  bool
	Normal bool // synchronous=NORMAL
	Rows   int
	// Tables has hostd's members use a table of their own, through SQL.
	Tables bool
	// Released has its members be of the last release.
	Released bool
	Path     string
}

func (d database) randomKey() string { return strconv.Itoa(rand.IntN(d.Rows)) }

// newKeys gives keys that no other process has, in their order.
func newKeys() func() string {
	var last atomic.Int64
	prefix := strconv.Itoa(os.Getpid()) + "-"
	return func() string { return prefix + strconv.FormatInt(1e9+last.Add(1), 10) }
}

// store is one process's way to a database: through hostd's public API with its
// defaults, or through the same driver alone with cached statements.
type store struct {
	database
	member      *hostd.DB
	docs        *hostd.Collection[document]
	pool        *sql.DB
	upsert, get *sql.Stmt
	// getCount and setCount are for a counter that all processes share.
	getCount, setCount *sql.Stmt
}

func (d database) open() *store {
	s := &store{database: d}
	if d.Plain {
		synchronous := map[bool]string{false: "FULL", true: "NORMAL"}[d.Normal]
		s.pool = must(sql.Open("sqlite3", "file:"+d.Path+"?_journal=WAL&_busy_timeout=60000&_txlock=immediate&_stmt_cache_size=16&_mutex=no&_sync="+synchronous))
	} else {
		s.member = must(hostd.Open(context.Background(), d.Path))
		s.docs = hostd.NewCollection[document](s.member, "docs")
		if !d.Tables {
			return s
		}
		s.pool = s.member.SQL()
	}
	must(s.pool.Exec(`CREATE TABLE IF NOT EXISTS docs(key TEXT PRIMARY KEY, value TEXT);
		CREATE TABLE IF NOT EXISTS counter(id INTEGER PRIMARY KEY, n INTEGER);
		INSERT OR IGNORE INTO counter VALUES(1, 0)`))
	s.getCount = must(s.pool.Prepare(`SELECT n FROM counter WHERE id = 1`))
	s.setCount = must(s.pool.Prepare(`UPDATE counter SET n = ? WHERE id = 1`))
	s.upsert = must(s.pool.Prepare(`INSERT INTO docs VALUES(?, ?) ON CONFLICT DO UPDATE SET value = excluded.value`))
	s.get = must(s.pool.Prepare(`SELECT value FROM docs WHERE key = ?`))
	return s
}

func (s *store) close() {
	if s.member != nil {
		check(s.member.Close())
	} else {
		check(s.pool.Close())
	}
}

func newDocument() document { return document{time.Now().UnixNano(), filler} }

func (s *store) put(key string) {
	if s.pool == nil {
		must(s.docs.Put(context.Background(), key, newDocument()))
	} else {
		must(s.upsert.Exec(key, string(must(json.Marshal(newDocument())))))
	}
}

func (s *store) read(key string) (doc document) {
	if s.pool == nil {
		return must(s.docs.Get(context.Background(), key)).Value
	}
	var text []byte
	check(s.get.QueryRow(key).Scan(&text))
	check(json.Unmarshal(text, &doc))
	return doc
}

// count is a transaction that reads before it writes.
func (s *store) count(key string) {
	tx := must(s.pool.Begin())
	var n int64
	check(tx.Stmt(s.getCount).QueryRow().Scan(&n))
	must(tx.Stmt(s.setCount).Exec(n + 1))
	must(tx.Stmt(s.upsert).Exec(key, string(must(json.Marshal(newDocument())))))
	check(tx.Commit())
}

// create stores the setting that a database needs before its members come.
func (d database) create() {
	if d.Normal && !d.Plain {
		check(must(hostd.Open(context.Background(), d.Path, hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))).Close())
	}
}

// prepare fills a database the first time it is asked for. hostd's log is
// filled too, so that every run pays for pruning it.
func (b *bench) prepare(d database) database {
	d.Path = filepath.Join(b.dir, fmt.Sprintf("%t-%t-%t-%d.db", d.Plain, d.Normal, d.Tables, d.Rows))
	if b.made[d.Path] {
		return d
	}
	b.made[d.Path] = true
	ctx := context.Background()
	d.create()
	s := d.open()
	defer s.close()
	if s.pool != nil {
		tx := must(s.pool.Begin())
		for i := range d.Rows {
			must(tx.Stmt(s.upsert).Exec(strconv.Itoa(i), string(must(json.Marshal(newDocument())))))
		}
		check(tx.Commit())
		return d
	}
	var last *hostd.Pending
	for i := range max(d.Rows, 105_000) {
		last = s.member.Send(ctx, []hostd.Op{hostd.Put("docs", strconv.Itoa(i%d.Rows), newDocument())})
	}
	must(last.Wait())
	return d
}
