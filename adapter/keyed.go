package adapter

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
)

// A keyed index has entries that only hostd can compute, in a table of its own. Others
// can still write the file: one set of plain triggers lists each changed row of an indexed
// collection in hostd_stale, with the value that its entries were made from. So:
//
//   - The entries are those of that value for a stale row, and of its own for any other.
//   - A query ignores the entries of stale rows, and tests those rows one by one.
//   - A transaction of this build brings stale rows up to date before it commits (rekey.go).
//   - A large collection gets its entries in short transactions (build.go). hostd_rekeyed
//     lists the rows that have got theirs from a writer meanwhile.
var (
	keyedTables  = []string{"hostd_keyed", "hostd_stale", "hostd_rekeyed"}
	keyedObjects = append([]string{"hostd_stale_inserted", "hostd_stale_updated", "hostd_stale_renamed", "hostd_stale_deleted"}, keyedTables...)
	keyedSchema  = `
CREATE TABLE IF NOT EXISTS hostd_keyed(
	collection TEXT NOT NULL, id TEXT NOT NULL, place INTEGER NOT NULL, computed_by TEXT NOT NULL, building INTEGER,
	definition TEXT NOT NULL, UNIQUE(collection, id));
CREATE TABLE IF NOT EXISTS hostd_stale(collection TEXT NOT NULL, key TEXT NOT NULL, row_id INTEGER, value TEXT, UNIQUE(collection, key));
CREATE TABLE IF NOT EXISTS hostd_rekeyed(id TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY(id, key)) WITHOUT ROWID;` +
		staleTrigger("inserted", "INSERT", "new") + staleTrigger("updated", "UPDATE", "old") +
		staleTrigger("renamed", "UPDATE OF collection, key", "new") + staleTrigger("deleted", "DELETE", "old")
)

// firstKeyedRowID is that of hostd_keyed's first row. What gives the documents new rowids,
// such as loading a dump, gives those rows low ones, and so shows.
const firstKeyedRowID = int64(1) << 40

// staleTrigger looks the value up, as an insert may replace a row and fire no other trigger.
// It has no conflict clause, since that of the statement would override it.
func staleTrigger(name, event, row string) string {
	same := fmt.Sprintf("collection = %s.collection AND key = %[1]s.key", row)
	return fmt.Sprintf(`
CREATE TRIGGER IF NOT EXISTS hostd_stale_%s BEFORE %s ON hostd_rows
	WHEN EXISTS(SELECT 1 FROM hostd_keyed WHERE collection = %s.collection) AND NOT EXISTS(SELECT 1 FROM hostd_stale WHERE %s)
	BEGIN INSERT INTO hostd_stale VALUES(%[3]s.collection, %[3]s.key,
		(SELECT rowid FROM hostd_rows WHERE %[4]s), (SELECT value FROM hostd_rows WHERE %[4]s)); END;`, name, event, row, same)
}

// keyedIndexes is the other part of Indexes. It also gives those that this build cannot read.
func (c *Conn) keyedIndexes(ctx context.Context, objects objects, collection string) ([]StoredIndex, error) {
	if collection == "" {
		return c.keyedWhere(ctx, objects, `collection > ?`, "")
	}
	return c.keyedWhere(ctx, objects, `collection = ?`, collection)
}

func (c *Conn) keyedWhere(ctx context.Context, objects objects, condition string, arg driver.Value) (all []StoredIndex, err error) {
	if !objects.has("hostd_keyed") {
		return nil, nil
	}
	err = c.QueryEach(ctx, `SELECT collection, id, place, computed_by, building, definition, rowid FROM hostd_keyed WHERE `+condition+` ORDER BY rowid`,
		[]driver.Value{arg}, func(r Record) bool {
			x := StoredIndex{Collection: r.Text(0), id: r.Text(1), place: r.Int(2), building: r.Int(4), foreign: true, renumbered: r.Int(6) < firstKeyedRowID}
			if table := query.KeyedTable(x.id); !objects.has(table) {
				return true
			}
			if x.keyed = c.parseKeyed(x.Collection, x.id, r.Bytes(5)); x.keyed != nil {
				x.Index, x.foreign = x.keyed.Index, x.keyed.Version() != r.Text(3) || !objects.has(x.keyed.Objects()...) || !objects.has(keyedObjects...)
			}
			all = append(all, x)
			return true
		})
	return all, err
}

// parseKeyed returns nil for a definition that this build cannot read. Each query
// needs them all, so the connection keeps them while the schema stays.
func (c *Conn) parseKeyed(collection, id string, definition json.RawMessage) *query.Keyed {
	k, known := c.knownObjects.keyed[id]
	if !known {
		if index, err := (&protocol.Op{Value: definition}).Index(); err == nil && index.ID(collection) == id {
			k = query.NewKeyed(collection, index)
		}
		c.knownObjects.keyed[id] = k
	}
	return k
}

// keyedOf is keyedIndexes, remembered.
func (tx *Tx) keyedOf(collection string) ([]StoredIndex, error) {
	p, err := tx.parts()
	if err != nil || !p.keyed {
		return nil, err
	}
	if indexes, known := p.indexes[collection]; known {
		return indexes, nil
	}
	objects, err := tx.objects()
	if err != nil {
		return nil, err
	}
	indexes, err := tx.keyedIndexes(context.Background(), objects, collection)
	if err == nil && len(indexes) > 0 {
		p.indexes[collection] = indexes
	}
	return indexes, err
}

// addKeyed declares an index unless it exists, and builds it if that is quick.
func (tx *Tx) addKeyed(collection string, index query.Index, definition json.RawMessage) error {
	id, ctx := index.ID(collection), context.Background()
	existing, err := tx.Indexes(ctx, collection)
	if err != nil || slices.ContainsFunc(existing, func(x StoredIndex) bool { return x.id == id && !x.foreign }) {
		return err
	}
	if err := tx.createKeyedTables(); err != nil {
		return err
	}
	if _, err := tx.dropKeyed(collection, id); err != nil {
		return err
	}
	x := StoredIndex{Collection: collection, Index: index, id: id, keyed: query.NewKeyed(collection, index), building: tx.NextVersion()}
	tx.forgetParts()
	if err := tx.Script(ctx, x.keyed.TableSQL()); err != nil {
		return err
	}
	if err := tx.Do(`INSERT INTO hostd_keyed(rowid, collection, id, place, computed_by, building, definition) VALUES(
		(SELECT max(ifnull(max(rowid) + 1, 0), ?) FROM hostd_keyed), ?, ?, (SELECT ifnull(max(rowid), 0) FROM hostd_indexes), ?, ?, ?)`,
		firstKeyedRowID, collection, id, x.keyed.Version(), x.building, string(definition)); err != nil {
		return err
	}
	return tx.buildIfSmall(x)
}

// createKeyedTables also mends them. Where someone has dropped a trigger, all indexes must be built again.
func (tx *Tx) createKeyedTables() error {
	objects, err := tx.objects()
	if err != nil || objects.has(keyedObjects...) {
		return err
	}
	script := keyedSchema + `DELETE FROM hostd_stale; DELETE FROM hostd_rekeyed;`
	for name := range objects.names {
		if query.IsKeyedTable(name) {
			script += `DELETE FROM ` + name + `;`
		}
	}
	tx.forgetParts()
	return tx.Script(context.Background(), script+`UPDATE hostd_keyed SET building = ?`, tx.NextVersion())
}

// dropKeyed reports whether there was such an index.
func (tx *Tx) dropKeyed(collection, id string) (bool, error) {
	objects, err := tx.objects()
	if err != nil || !objects.has(keyedTables...) {
		return false, err
	}
	n, err := tx.Exec(`DELETE FROM hostd_keyed WHERE collection = ? AND id = ?`, collection, id)
	if n == 0 || err != nil {
		return false, err
	}
	tx.forgetParts()
	return true, tx.Script(context.Background(), `DROP TABLE IF EXISTS `+query.KeyedTable(id)+`; DELETE FROM hostd_rekeyed WHERE id = ?;
		DELETE FROM hostd_stale WHERE collection = ? AND NOT EXISTS(SELECT 1 FROM hostd_keyed WHERE collection = ?)`, id, collection, collection)
}

// emptyingIndexes runs the deletion of all of a collection's rows, and empties its
// keyed indexes. It keeps the triggers from copying each row.
func (tx *Tx) emptyingIndexes(collection string, deleteRows func() error) error {
	indexes, err := tx.keyedOf(collection)
	if err != nil {
		return err
	} else if len(indexes) == 0 {
		return deleteRows()
	}
	tx.forgetParts()
	const rename = `UPDATE hostd_keyed SET collection = ?2, building = NULL WHERE collection = ?1`
	err = tx.Do(rename, collection, "")
	for _, x := range indexes {
		if err == nil {
			err = tx.Script(context.Background(), `DELETE FROM `+x.table()+`; DELETE FROM hostd_rekeyed WHERE id = ?`, x.id)
		}
	}
	if err == nil {
		err = deleteRows()
	}
	if err == nil {
		err = tx.Do(rename, "", collection)
	}
	if err != nil {
		return err
	}
	return tx.Do(`DELETE FROM hostd_stale WHERE collection = ?`, collection)
}

// table is the quoted name of that with the entries.
func (x StoredIndex) table() string {
	return `"` + strings.ReplaceAll(query.KeyedTable(x.id), `"`, `""`) + `"`
}
