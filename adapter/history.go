package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// This file has the tables of history, and bounds them. Triggers fill them, so that older builds
// and sqlite3 do too: an entry is a row as it was before the commit that the log will get next.
// record.go adds what only hostd knows, past.go reads the entries, and undo.go inverts them.
const (
	historyTable  = "hostd_history"
	historySchema = `
CREATE TABLE IF NOT EXISTS hostd_recorded(
	collection TEXT PRIMARY KEY, age_ms INTEGER NOT NULL, max_bytes INTEGER NOT NULL, bytes INTEGER NOT NULL,
	began INTEGER NOT NULL, since INTEGER NOT NULL, migrated INTEGER NOT NULL, author TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS hostd_history(
	id INTEGER PRIMARY KEY, collection TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL, time INTEGER NOT NULL,
	author TEXT, added TEXT, old_expiry INTEGER, old_version INTEGER, old_meta TEXT, old_value TEXT);
CREATE INDEX IF NOT EXISTS hostd_history_rows ON hostd_history(collection, key, version);
CREATE INDEX IF NOT EXISTS hostd_history_commits ON hostd_history(collection, version);
CREATE TABLE IF NOT EXISTS hostd_purged(
	collection TEXT NOT NULL, key TEXT NOT NULL, since INTEGER NOT NULL, version INTEGER NOT NULL, PRIMARY KEY(collection, key)) WITHOUT ROWID;`

	nextVersionSQL = `(SELECT ifnull(max(version), 0) + 1 FROM hostd_log)`
	// The entries' oldest commit goes a little late, so that several go at once.
	pruneDueSQL = `(SELECT time FROM hostd_history h WHERE h.collection = r.collection ORDER BY version LIMIT 1) + age_ms + min(age_ms / 16, 60000)`
)

// historyTriggers has what follows each one's name. They use nothing that SQLite 3.38 lacks.
var historyTriggers = [][2]string{
	{"hostd_history_inserted", recordingTrigger("INSERT", "new")},
	{"hostd_history_updated", recordingTrigger("UPDATE", "old")},
	{"hostd_history_renamed", recordingTrigger("UPDATE OF collection, key", "new")},
	{"hostd_history_deleted", recordingTrigger("DELETE", "old")},
	{"hostd_history_grown", countingTrigger("INSERT", "new", "+")},
	{"hostd_history_shrunk", countingTrigger("DELETE", "old", "-")},
	{"hostd_history_schema_set", migrationTrigger("INSERT", "0")},
	{"hostd_history_schema_raised", migrationTrigger("UPDATE OF schema", "old.schema")},
}

// recordingTrigger looks the new row's predecessor up, and has no conflict clause, for staleTrigger's reasons.
// An author's first touch in a commit wins.
func recordingTrigger(event, row string) string {
	same := fmt.Sprintf("collection = %s.collection AND key = %[1]s.key", row)
	before := "old.version, old.meta, old.value"
	if row == "new" {
		before = fmt.Sprintf("(SELECT version FROM hostd_rows WHERE %s), (SELECT meta FROM hostd_rows WHERE %[1]s), (SELECT value FROM hostd_rows WHERE %[1]s)", same)
	}
	return fmt.Sprintf(`BEFORE %s ON hostd_rows
	WHEN EXISTS(SELECT 1 FROM hostd_recorded r WHERE collection = %s.collection
		AND NOT EXISTS(SELECT 1 FROM hostd_history WHERE %s AND version = %s AND author IS r.author))
	BEGIN INSERT INTO hostd_history(collection, key, version, time, author, old_version, old_meta, old_value)
		VALUES(%[2]s.collection, %[2]s.key, %[4]s, round((julianday('now') - 2440587.5) * 86400000),
			(SELECT author FROM hostd_recorded WHERE collection = %[2]s.collection), %[5]s); END`, event, row, same, nextVersionSQL, before)
}

func countingTrigger(event, entry, sign string) string {
	return fmt.Sprintf(`AFTER %s ON hostd_history
	BEGIN UPDATE hostd_recorded SET bytes = bytes %s %s WHERE collection = %s.collection; END`, event, sign, entrySizeSQL(entry), entry)
}

// entrySizeSQL is about what an entry takes in the table and its indexes.
func entrySizeSQL(entry string) string {
	return fmt.Sprintf(`(80 + 3 * length(CAST(%s.collection AS BLOB)) + 2 * length(CAST(%[1]s.key AS BLOB))
		+ ifnull(length(CAST(%[1]s.old_meta AS BLOB)), 0) + ifnull(length(CAST(%[1]s.old_value AS BLOB)), 0))`, entry)
}

func migrationTrigger(event, oldSchema string) string {
	return fmt.Sprintf(`AFTER %s ON hostd_collections WHEN new.schema != %s
	BEGIN UPDATE hostd_recorded SET migrated = %s WHERE collection = new.name; END`, event, oldSchema, nextVersionSQL)
}

// Retention bounds a collection's history.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// DefaultRetention is that of a history for which none was given.
var DefaultRetention = Retention{30 * 24 * time.Hour, 256 << 20}

// Over returns base with each bound replaced that is not zero in r.
func (r Retention) Over(base Retention) Retention {
	return Retention{cmp.Or(r.Age.Truncate(time.Millisecond), base.Age), cmp.Or(r.Bytes, base.Bytes)}
}

// Recorded is a collection that keeps its history.
type Recorded struct {
	Collection string
	Retention
	// Used is the size of the entries.
	Used int64
	// Since is the earliest version that can be read: all commits after it have their entries.
	Since int64
	// began is the version at which it was turned on, and migrated that of the last migration since.
	began, migrated int64
}

const recordedSQL = `SELECT collection, age_ms, max_bytes, bytes, since, began, migrated FROM hostd_recorded `

func recordedOf(r Record) Recorded {
	return Recorded{r.Text(0), Retention{time.Duration(r.Int(1)) * time.Millisecond, r.Int(2)}, r.Int(3), r.Int(4), r.Int(5), r.Int(6)}
}

// Recorded describes a collection's history, or returns nil if it keeps none.
func (c *Conn) Recorded(collection string) (*Recorded, error) {
	if objects, err := c.objects(); err != nil || !objects.has(historyTable) {
		return nil, err
	}
	r, err := c.QueryRow(recordedSQL+`WHERE collection = ?`, collection)
	if r == nil {
		return nil, err
	}
	return new(recordedOf(r)), nil
}

// AllRecorded lists the collections that keep their history, by name.
func (c *Conn) AllRecorded(ctx context.Context) (all []Recorded, err error) {
	if objects, err := c.objects(); err != nil || !objects.has(historyTable) {
		return nil, err
	}
	err = c.QueryEach(ctx, recordedSQL+`ORDER BY collection`, nil, func(r Record) bool {
		all = append(all, recordedOf(r))
		return true
	})
	return all, err
}

func (c *Conn) requireRecorded(collection string) (*Recorded, error) {
	recorded, err := c.Recorded(collection)
	if recorded == nil && err == nil {
		err = historyGone("%q keeps no history: hostd history keep starts one", collection)
	}
	return recorded, err
}

func historyGone(format string, args ...any) error {
	return protocol.Coded(protocol.Conflict, protocol.CodeHistoryGone, format, args...)
}

// KeepHistory starts a collection's history, or changes those of its bounds that are not zero.
func (tx *Tx) KeepHistory(ctx context.Context, collection string, bounds Retention) error {
	script := historySchema
	for _, trigger := range historyTriggers {
		script += "\nCREATE TRIGGER IF NOT EXISTS " + trigger[0] + " " + trigger[1] + ";"
	}
	tx.forgetParts()
	if err := tx.Script(ctx, script); err != nil {
		return err
	}
	stored, err := tx.Recorded(collection)
	if err != nil {
		return err
	} else if stored != nil {
		bounds = bounds.Over(stored.Retention)
	}
	bounds = bounds.Over(DefaultRetention)
	if err := tx.Do(`INSERT INTO hostd_recorded VALUES(?1, ?2, ?3, 0, ?4, ?4, 0, NULL) ON CONFLICT DO UPDATE SET age_ms = ?2, max_bytes = ?3`,
		collection, bounds.Age.Milliseconds(), bounds.Bytes, tx.head.version); err != nil {
		return err
	}
	return tx.pruneHistoryOf(collection)
}

// DropHistory erases a collection's history and keeps no more. The last one takes the triggers along, which cost every write a little.
func (tx *Tx) DropHistory(ctx context.Context, collection string) error {
	if recorded, err := tx.Recorded(collection); recorded == nil {
		return err
	}
	tx.forgetParts()
	if err := tx.Do(`DELETE FROM hostd_recorded WHERE collection = ?`, collection); err != nil {
		return err
	}
	if err := tx.forgetThrough(collection, math.MaxInt64); err != nil {
		return err
	}
	if other, err := tx.QueryRow(`SELECT 1 FROM hostd_recorded LIMIT 1`); other != nil || err != nil {
		return err
	}
	var script string
	for _, trigger := range historyTriggers {
		script += "DROP TRIGGER IF EXISTS " + trigger[0] + ";"
	}
	return tx.Script(ctx, script)
}

// PurgeHistory erases the past of a row or, with no key, of all.
func (tx *Tx) PurgeHistory(collection, key string) error {
	if _, err := tx.requireRecorded(collection); err != nil {
		return err
	}
	if key == "" {
		return tx.forgetThrough(collection, math.MaxInt64)
	}
	// The entry of its creation has no value, and stays: it shows that the versions before that lack nothing.
	const (
		entries  = ` FROM hostd_history WHERE collection = ?1 AND key = ?2`
		creation = `(SELECT iif(old_value IS NULL, id, 0)` + entries + ` ORDER BY version, id)`
	)
	return tx.DoAll([]driver.Value{collection, key, tx.head.version},
		`INSERT INTO hostd_purged SELECT ?1, ?2, ifnull((SELECT version FROM hostd_history WHERE id = `+creation+`), 0), min(max(version), ?3)`+entries+`
			HAVING count(*) > 0 ON CONFLICT DO UPDATE SET version = max(version, excluded.version)`,
		`DELETE`+entries+` AND id != `+creation)
}

// forgetThrough erases a collection's entries up to a version.
func (tx *Tx) forgetThrough(collection string, version int64) error {
	return tx.DoAll([]driver.Value{collection, version, tx.head.version},
		`DELETE FROM hostd_history WHERE collection = ?1 AND version <= ?2`,
		`DELETE FROM hostd_purged WHERE collection = ?1 AND version <= ?2`,
		`UPDATE hostd_recorded SET since = max(since, min(?2, ?3)) WHERE collection = ?1`)
}

// NextPrune is when some history will be past its bounds, in Unix milliseconds, or math.MaxInt64.
func (c *Conn) NextPrune() (int64, error) {
	if objects, err := c.objects(); err != nil || !objects.has(historyTable) {
		return math.MaxInt64, err
	}
	r, err := c.QueryRow(`SELECT min(iif(bytes > max_bytes, 0, ` + pruneDueSQL + `)) FROM hostd_recorded r`)
	if err != nil || r[0] == nil {
		return math.MaxInt64, err
	}
	return r.Int(0), nil
}

// PruneHistory does a step of that for each collection.
func (tx *Tx) PruneHistory(ctx context.Context) error {
	all, err := tx.AllRecorded(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		err = tx.pruneHistoryOf(all[i].Collection)
	}
	return err
}

// pruneHistoryOf drops whole commits, oldest first: all that are past the size, and some that are past the age.
func (tx *Tx) pruneHistoryOf(collection string) error {
	const maxAged, maxSpare = 10_000, 64 << 10
	r, err := tx.QueryRow(`SELECT bytes, max_bytes, age_ms FROM hostd_recorded r WHERE collection = ? AND (bytes > max_bytes OR `+pruneDueSQL+` <= ?)`, collection, tx.now)
	if r == nil {
		return err
	}
	excess, cutoff := r.Int(0)-r.Int(1), tx.now-r.Int(2)
	if excess > 0 { // make room for some commits to come
		excess += min(r.Int(1)/16, maxSpare)
	}
	var through, seen int64
	if err := tx.QueryEach(context.Background(), `SELECT version, time, `+entrySizeSQL("h")+` FROM hostd_history h WHERE collection = ? ORDER BY version`,
		[]driver.Value{collection}, func(entry Record) bool {
			if entry.Int(0) != through && excess <= 0 && (entry.Int(1) > cutoff || seen >= maxAged) {
				return false
			}
			through, excess, seen = entry.Int(0), excess-entry.Int(2), seen+1
			return true
		}); err != nil {
		return err
	}
	return tx.forgetThrough(collection, through)
}
