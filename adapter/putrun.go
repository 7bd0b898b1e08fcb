package adapter

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
)

const (
	// runLength is how many puts one statement makes. Starting a statement costs
	// nearly as much as writing a row.
	runLength = 50
	// maxRunValue bounds the documents for which that matters.
	maxRunValue = 1 << 10
)

var putRunSQL = `INSERT INTO hostd_rows(collection, key, version, value)
	SELECT ?, column1, ?, CAST(column2 AS TEXT) FROM (VALUES(?, ?)` + strings.Repeat(", (?, ?)", runLength-1) + `) WHERE true
	ON CONFLICT(collection, key) DO UPDATE SET version = excluded.version, value = excluded.value`

// putRun applies the first runLength ops at once if they are plain puts to one
// collection. If it has not, it has done nothing, and they must be applied one by one.
func (tx *Tx) putRun(ops []protocol.Op) (done bool, err error) {
	if len(ops) < runLength {
		return false, nil
	}
	ops, collection := ops[:runLength], ops[0].Collection
	unfit := func(op protocol.Op) bool {
		return op.Kind != protocol.OpPut || op.IfVersion != nil || op.IfExists || op.TTLMs != nil || op.Collection != collection || len(op.Value) > maxRunValue
	}
	cares := func(o Observer) bool { return !o.IgnoresPuts(collection) }
	if slices.ContainsFunc(ops, unfit) || slices.ContainsFunc(tx.observers, cares) {
		return false, nil
	}
	if expiring, err := tx.expiring(collection); expiring || err != nil {
		return false, err
	}
	if err := tx.sign(collection); err != nil {
		return false, err
	}
	args := append(make([]driver.Value, 0, 2+2*runLength), collection, tx.NextVersion())
	for i := range ops {
		args = append(args, ops[i].Key, []byte(ops[i].Value))
	}
	if err := tx.Do(putRunSQL, args...); sqlite.CodeOf(err) == sqlite.Constraint && tx.InTransaction() {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for i := 0; i < len(ops) && err == nil; i++ {
		err = tx.wrote(protocol.Change{Collection: collection, Key: ops[i].Key, Op: protocol.OpPut, Value: ops[i].Value})
	}
	return true, err
}
