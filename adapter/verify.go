package adapter

import (
	"context"
	"fmt"
	"strings"

	"github.com/hostd/hostd/internal/sqlite"
)

const (
	allPages = `SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'`
	ownPages = `SELECT integrity_check FROM sqlite_schema t, pragma_integrity_check(t.name)
		WHERE t.type = 'table' AND t.name GLOB 'hostd_*' AND integrity_check != 'ok'`
)

// invariants are queries whose every row describes a fault in hostd's tables.
var invariants = []string{
	`SELECT 'the log has gaps between versions ' || min(version) || ' and ' || max(version)
		FROM hostd_log HAVING max(version) - min(version) + 1 != count(*)`,
	`SELECT 'the id ' || quote(id) || ' was committed twice' FROM hostd_log WHERE sender NOT NULL
		GROUP BY sender, seq HAVING count(*) > 1`,
	`SELECT 'row ' || quote(key) || ' in ' || quote(collection) || ' is newer than the log, or not a JSON object' FROM hostd_rows
		WHERE version > (SELECT ifnull(max(version), 0) FROM hostd_log) OR NOT json_valid(value) OR value NOT LIKE '{%'`,
	// With max, the other columns are those of the row's last change.
	`WITH change AS MATERIALIZED (
			SELECT l.version, l.version * 4194304 + c.key AS place, c.value ->> 'collection' AS collection, c.value ->> 'key' AS key,
				c.value ->> 'op' AS op, c.value -> 'value' AS value
			FROM hostd_log l, json_each(l.changes) c),
		last AS (SELECT max(place) AS place, collection, key, op, value, version FROM change WHERE op IN ('put', 'delete') GROUP BY collection, key),
		cleared AS (SELECT collection, max(place) AS place FROM change WHERE op = 'truncate' GROUP BY collection)
	SELECT 'row ' || quote(last.key) || ' in ' || quote(last.collection) || ' is not as version ' || last.version || ' left it'
	FROM last LEFT JOIN cleared USING (collection) LEFT JOIN hostd_rows r ON r.collection = last.collection AND r.key = last.key
	WHERE r.value IS NOT iif(last.op = 'put' AND last.place > ifnull(cleared.place, 0), last.value, NULL)`,
}

// Verify checks the file's pages, and that the rows agree with the log and the indexes. It
// returns the first few faults, and must run in a transaction.
func (c *Conn) Verify(ctx context.Context) (faults []string, err error) {
	const enough = 20
	run := func(query string) error {
		return c.QueryEach(ctx, query, nil, func(r Record) bool {
			faults = append(faults, r.Text(0))
			return len(faults) < enough
		})
	}
	// An application's indexes may use functions that only it has.
	if err = run(allPages); sqlite.CodeOf(err) == sqlite.Generic {
		err = run(ownPages)
	}
	for _, query := range invariants {
		if err == nil {
			err = run(query)
		}
	}
	if err != nil {
		return faults, err
	}
	if objects, err := c.objects(); err != nil {
		return faults, err
	} else if objects.has("hostd_keyed") && !objects.has(keyedObjects...) {
		faults = append(faults, "a trigger or a table that the indexes need was dropped, so queries do not use them: add any one again")
	}
	indexes, err := c.Indexes(ctx, "")
	for _, x := range indexes {
		if x.keyed == nil || !x.Ready() {
			continue
		}
		if sound, err := c.hasItsEntries(ctx, x); err != nil {
			return faults, err
		} else if !sound {
			faults = append(faults, fmt.Sprintf("the index %s of %q does not match the rows: drop it, and add it again", x.Index, x.Collection))
		}
	}
	return faults, err
}

// hasItsEntries reports whether a keyed index has those of each row, and no others.
func (c *Conn) hasItsEntries(ctx context.Context, x StoredIndex) (bool, error) {
	columns, wanted := x.keyed.Columns(), 0
	if x.renumbered {
		columns = columns[:len(columns)-1]
	}
	find := `SELECT 1 FROM ` + x.table() + ` WHERE ` + strings.Join(columns, " = ? AND ") + ` = ?`
	for after, more := "", true; more; more = after != "" {
		entries, last, err := c.entriesAfter(ctx, x, after)
		if err != nil {
			return false, err
		}
		for _, entry := range entries {
			if found, err := c.QueryRow(find, entry[:len(columns)]...); found == nil {
				return false, err
			}
		}
		after, wanted = last, wanted+len(entries)
	}
	count, err := c.QueryRow(`SELECT count(*) FROM ` + x.table())
	return err == nil && count.Int(0) == int64(wanted), err
}
