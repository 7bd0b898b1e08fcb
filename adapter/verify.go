package adapter

import (
	"context"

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

// Verify checks the file's pages, and that the rows agree with the log. It
// returns the first few faults.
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
	return faults, err
}
