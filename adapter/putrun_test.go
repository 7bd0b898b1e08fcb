package adapter

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

// The spy keeps the collection "c" to one put a statement, so it shows what a run must give.
func TestARunOfPutsGivesWhatEachByItselfDoes(t *testing.T) {
	type outcome struct {
		rows            []protocol.Row
		changes, reason string
	}
	apply := func(collection string, distinct int) (got outcome) {
		tx := observed(t, &spy{})
		index := protocol.Op{Kind: protocol.OpIndex, Collection: collection, Value: []byte(`{"fields":"n","unique":true}`)}
		meta := keyOp("meta", collection, "3", `"kept"`)
		if first, err := applyAll(t, tx, index, keyOp("put", collection, "3", `{}`), meta); err != nil || first.Err != nil {
			t.Fatal(err, first.Err)
		}
		var ops []protocol.Op
		for i := range 2*runLength + 7 {
			key := i
			if i%10 == 9 {
				key-- // twice in one statement
			}
			ops = append(ops, keyOp("put", collection, fmt.Sprint(key), fmt.Sprintf(`{"n":%d}`, i%distinct)))
		}
		result, err := applyAll(t, tx, ops...)
		if err == nil {
			err = tx.Rows(context.Background(), collection, func(row protocol.Row) bool { got.rows = append(got.rows, row); return true })
		}
		if err != nil {
			t.Fatal(err)
		}
		anyName := strings.NewReplacer(`"c"`, "", `"other"`, "")
		if got.changes = anyName.Replace(tx.entries[len(tx.entries)-1].Changes); result.Err != nil {
			got.reason = anyName.Replace(result.Err.Message)
		}
		return got
	}
	for distinct, rejected := range map[int]bool{1000: false, runLength + 20: true} {
		got, want := apply("other", distinct), apply("c", distinct)
		if !reflect.DeepEqual(got, want) || (got.reason != "") != rejected {
			t.Errorf("with %d distinct values:\ngot  %.500v\nwant %.500v", distinct, got, want)
		}
	}
}
