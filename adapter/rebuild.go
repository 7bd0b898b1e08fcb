package adapter

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqltext"
)

// rebuilds guards a transaction against the usual way to alter a table: copy it,
// drop it, and rename the copy. With foreign keys on, the drop deletes or nulls
// its children's rows. The guard counts those around each drop, and the commit
// fails if the table was being rebuilt and they are still gone.
//
// A drop-in connection has no guard: it has foreign keys on only if asked to.
type rebuilds struct {
	// offIgnored says that the transaction has tried to turn foreign keys off.
	offIgnored bool
	// formerNames has, by a table's name in lower case, those that it had before.
	formerNames map[string][]string
	losses      []orphaning
}

// reference is a foreign key with an action for deletes.
type reference struct {
	child string
	// count is the query for the child's rows that have a parent, and rows its result before the drop.
	count string
	rows  int64
}

// orphaning is a reference that lost rows to a drop.
type orphaning struct {
	reference
	// parentNames are those of the dropped table, the latest last.
	parentNames []string
	offIgnored  bool
	// childRead says that a later statement read the child, perhaps to rebuild that too.
	childRead bool
}

// before returns the references that a statement is about to act on.
func (r *rebuilds) before(ctx context.Context, s *Statement) ([]reference, error) {
	c := s.conn
	if s.Verb != "DROP" || s.dropped == "" || c.user.DSN != nil {
		return nil, nil
	}
	var all []reference
	on, err := c.count(ctx, `PRAGMA foreign_keys`)
	if on != 0 {
		all, err = c.referencesTo(ctx, s.dropped)
	}
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].rows, err = c.count(ctx, all[i].count)
	}
	return all, err
}

// after notes what a statement has done.
func (r *rebuilds) after(ctx context.Context, s *Statement, references []reference) error {
	switch s.Verb {
	case "EXPLAIN":
	case "PRAGMA":
		if s.pragma == "foreign_keys" && s.pragmaValue != "" {
			r.offIgnored = !sqlite.IsOn(s.pragmaValue) // one that worked is forgotten at the next BEGIN
		}
	case "ALTER":
		if name := sqltext.NewName(s.text); name != "" {
			if r.formerNames == nil {
				r.formerNames = map[string][]string{}
			}
			r.formerNames[strings.ToLower(name)] = r.namesOf(s.altered)
		}
	case "DROP":
		r.losses = slices.DeleteFunc(r.losses, func(l orphaning) bool { return !l.childRead && strings.EqualFold(l.child, s.dropped) })
		for _, ref := range references {
			left, err := s.conn.count(ctx, ref.count)
			if err != nil {
				return err
			} else if left < ref.rows {
				r.losses = append(r.losses, orphaning{reference: ref, parentNames: r.namesOf(s.dropped), offIgnored: r.offIgnored})
			}
		}
		delete(r.formerNames, strings.ToLower(s.dropped))
	default:
		for i, l := range r.losses {
			r.losses[i].childRead = l.childRead || slices.Contains(s.reads, l.child)
		}
	}
	return nil
}

func (r *rebuilds) namesOf(table string) []string {
	return append(slices.Clone(r.formerNames[strings.ToLower(table)]), table)
}

// referencesTo finds the keys by which a table's drop reaches others, also by way of cascades.
func (c *Conn) referencesTo(ctx context.Context, table string) (all []reference, err error) {
	const query = `
		WITH RECURSIVE keys AS MATERIALIZED (
			SELECT t.name AS child, k."table" AS parent, k.on_delete AS action, group_concat(
				format('c."%w" IS NOT NULL', c.name) ||
				iif(k.on_delete = 'SET DEFAULT', format(' AND c."%w" IS NOT (%s)', c.name, coalesce(c.dflt_value, 'NULL')), ''),
				' AND ') AS has_parent
			FROM main.sqlite_schema t, pragma_foreign_key_list(t.name, 'main') k, pragma_table_xinfo(t.name, 'main') c
			WHERE t.type = 'table' AND t.rootpage > 0 AND t.name != ?1 AND c.name = k."from"
				AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
			GROUP BY t.name, k.id
		), emptied(name) AS (
			SELECT ?1 UNION SELECT child FROM keys, emptied WHERE parent = name COLLATE NOCASE AND action = 'CASCADE'
		)
		SELECT child, format('SELECT count(*) FROM main."%w" c WHERE %s', child, has_parent)
		FROM keys, emptied WHERE parent = name COLLATE NOCASE`
	err = c.QueryEach(ctx, query, []driver.Value{table}, func(r Record) bool {
		all = append(all, reference{child: r.Text(0), count: r.Text(1)})
		return true
	})
	return all, err
}

func (c *Conn) count(ctx context.Context, query string) (n int64, err error) {
	err = c.QueryEach(ctx, query, nil, func(r Record) bool { n = r.Int(0); return false })
	return n, err
}

func (c *Conn) hasTable(name string) (bool, error) {
	r, err := c.QueryRow(`SELECT 1 FROM main.sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE`, name)
	return r != nil, err
}

// checkRebuilds refuses what users' statements have done so far, if a rebuild has lost rows.
func (c *Conn) checkRebuilds() error {
	if c.user == nil {
		return nil
	}
	losses := c.user.rebuilds.losses
	c.user.rebuilds = rebuilds{}
	for _, l := range losses {
		if lost, err := c.lostToRebuild(l); err != nil {
			return err
		} else if lost > 0 {
			return protocol.Errorf(protocol.Invalid, "rebuilding the table %q would delete or null %s of %q, as foreign keys are on and cannot be turned off in a transaction; "+
				`nothing was changed. Migrate on a pool from sql.Open("hostd", path) or with "hostd sql --file", which have them off, `+
				"or run PRAGMA foreign_keys=OFF before BEGIN on one sql.Conn", l.parentNames[0], countedRows(lost), l.child)
		}
	}
	return nil
}

func countedRows(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}

// lostToRebuild counts the rows that are still gone, or gives 0 if the drop was a plain one.
func (c *Conn) lostToRebuild(l orphaning) (int64, error) {
	rebuilt := l.offIgnored
	for _, name := range l.parentNames {
		taken, err := c.hasTable(name)
		if err != nil {
			return 0, err
		}
		rebuilt = rebuilt || taken
	}
	if hasChild, err := c.hasTable(l.child); err != nil || !rebuilt || !hasChild {
		return 0, err
	}
	left, err := c.count(context.Background(), l.count)
	if sqlite.CodeOf(err) == sqlite.Generic { // the key's column has gone too
		return l.rows, nil
	}
	return l.rows - left, err
}
