package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/sqlite"
)

// An index is SQLite's own, if it is unique or the first release made it, and otherwise keyed: see keyed.go.

// StoredIndex is one that the file has.
type StoredIndex struct {
	Collection string
	query.Index

	id string
	// keyed is nil for SQLite's own, and for one whose definition this build cannot read.
	keyed *query.Keyed
	// building is the version that declared it, until it has the entries of all rows.
	building int64
	// foreign says that its entries cannot be trusted: a build made it that computes others, or a trigger is gone.
	foreign bool
	// renumbered says that the rowids in its entries may be wrong.
	renumbered bool
	// place is how many of SQLite's own came before it.
	place int64
}

// Ready reports whether queries can use it.
func (x StoredIndex) Ready() bool { return x.building == 0 && !x.foreign }

// Foreign reports whether it must be added again before this build can use it.
func (x StoredIndex) Foreign() bool { return x.foreign }

// Indexes lists, oldest first, the indexes of a collection, or of all if that is
// empty. It leaves out any whose b-trees someone has dropped with plain SQL.
func (c *Conn) Indexes(ctx context.Context, collection string) ([]StoredIndex, error) {
	objects, err := c.objects()
	if err != nil {
		return nil, err
	}
	all, err := c.nativeIndexes(ctx, objects, collection)
	if err != nil {
		return nil, err
	}
	keyed, err := c.keyedIndexes(ctx, objects, collection)
	for _, x := range keyed {
		if twin := func(other StoredIndex) bool { return other.id == x.id }; x.keyed != nil && !slices.ContainsFunc(all, twin) {
			all = append(all, x)
		}
	}
	slices.SortStableFunc(all, func(a, b StoredIndex) int {
		return cmp.Or(cmp.Compare(a.Collection, b.Collection), cmp.Compare(a.place, b.place))
	})
	return all, err
}

func (c *Conn) nativeIndexes(ctx context.Context, objects objects, collection string) (all []StoredIndex, err error) {
	var damage error
	err = c.QueryEach(ctx, `SELECT id, collection, definition, rowid FROM hostd_indexes WHERE ?1 IN ('', collection)`,
		[]driver.Value{collection}, func(r Record) bool {
			if !objects.has(r.Text(0), r.Text(0)+"_reversed") {
				return true
			}
			index, err := (&protocol.Op{Value: r.Bytes(2)}).Index()
			if err != nil {
				damage = protocol.Errorf(protocol.Failed, "the definition of %s in hostd_indexes is damaged: %w", r.Text(0), err)
				return false
			}
			all = append(all, StoredIndex{Collection: r.Text(1), Index: index, id: r.Text(0), place: r.Int(3)})
			return true
		})
	return all, cmp.Or(err, damage)
}

// checkIndex stores the definition in one spelling, so that equal ones hash alike.
func checkIndex(op *protocol.Op) error {
	index, err := op.Index()
	if err == nil {
		op.Value, err = protocol.Marshal(index)
	}
	return err
}

// indexCapabilities keeps an index from a leader that would make it as SQLite's own, or not find it.
func indexCapabilities(op *protocol.Op) []string {
	if index, _ := op.Index(); index.Unique { // the op was checked
		return nil
	}
	return []string{capabilityKeyed}
}

func applyIndex(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	index, err := op.Index()
	if err != nil {
		return nil, err
	}
	if !index.Unique {
		return nil, tx.addKeyed(op.Collection, index, op.Value)
	}
	if _, err := tx.expireAll(op.Collection); err != nil {
		return nil, err
	}
	tx.forgetParts()
	err = tx.Script(context.Background(), strings.Join(index.CreateSQL(op.Collection), ";"))
	if sqlite.CodeOf(err) == sqlite.Constraint {
		return nil, protocol.Coded(protocol.Conflict, protocol.CodeUnique,
			"%q cannot have the index %s: some of its rows are equal in those fields; order by them to see which", op.Collection, index)
	} else if err != nil {
		return nil, err
	}
	return nil, tx.Do(`INSERT OR IGNORE INTO hostd_indexes VALUES(?, ?, ?)`, index.ID(op.Collection), op.Collection, string(op.Value))
}

func applyDropIndex(_ context.Context, tx *Tx, op *protocol.Op, _ protocol.Row) (json.RawMessage, error) {
	index, err := op.Index()
	if err != nil {
		return nil, err
	}
	id := index.ID(op.Collection)
	native, err := tx.Exec(`DELETE FROM hostd_indexes WHERE id = ?`, id)
	if err != nil {
		return nil, err
	}
	if keyed, err := tx.dropKeyed(op.Collection, id); err != nil {
		return nil, err
	} else if native == 0 && !keyed {
		return nil, protocol.Errorf(protocol.NotFound, "%q has no index %s", op.Collection, index)
	}
	tx.forgetParts()
	return nil, tx.Script(context.Background(), strings.Join(index.DropSQL(op.Collection), ";"))
}

// uniqueConflict describes the refusal of a document by a unique index in the
// user's terms. It returns any other error as it is.
func (tx *Tx) uniqueConflict(collection, key string, value json.RawMessage, refusal error) error {
	if sqlite.CodeOf(refusal) != sqlite.Constraint {
		return refusal
	}
	indexes, _ := tx.Indexes(context.Background(), collection) // without them, SQLite's words must do
	for _, index := range indexes {
		if strings.Contains(refusal.Error(), index.ID(collection)) {
			return protocol.Coded(protocol.Conflict, protocol.CodeUnique,
				"row %q in %q equals another row in the index %s: %.200s", key, collection, index.Index, value)
		}
	}
	return refusal
}
