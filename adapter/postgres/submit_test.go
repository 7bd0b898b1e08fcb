package postgres

import (
	"encoding/json"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

func TestARowThatWasNotKeptIsReadAgain(t *testing.T) {
	row := protocol.RowState{RowID: protocol.RowID{Collection: "c", Key: "k"}, Value: []byte(`{"n":1}`)}
	r := replay{rows: map[protocol.RowID][]byte{row.RowID: nil}, kept: keptBytes, reread: func(protocol.RowID) []byte { return row.Value }}
	if r.keep(row); len(r.rows) != 0 {
		t.Error("the row was kept")
	}
	err := r.apply(protocol.Transaction{Writes: []protocol.Write{{Kind: protocol.OpIncr, Collection: "c", Key: "k", Field: "n", By: json.RawMessage("1")}}})
	next := protocol.RowState{RowID: row.RowID, Value: []byte(`{"n":2}`)}
	if err != nil || r.head.Hash != row.Hash()^next.Hash() {
		t.Errorf("it wrote %+v, %v", r.logged, err)
	}
}
