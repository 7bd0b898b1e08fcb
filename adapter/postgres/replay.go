package postgres

import (
	"bytes"
	"cmp"

	"github.com/hostd/hostd/internal/protocol"
)

const (
	// submitBytes ends a batch early: small ops on a large document each log all of it.
	submitBytes = 16 << 20
	// keptBytes bounds the rows that are read ahead. The rest are read one by one.
	keptBytes = 128 << 20
	// maxRewritten bounds the rows that one transaction writes.
	maxRewritten = 128 << 20
)

// replay is a batch of transactions applied in memory to the rows they touch.
type replay struct {
	head protocol.Head
	// rows has all that the batch touches, but those that reread must fetch.
	rows   map[protocol.RowID][]byte
	kept   int
	reread func(protocol.RowID) []byte

	receipts map[string]protocol.Verdict
	tainted  map[protocol.RowID]bool // touched by a rejected transaction
	// With strict, nothing applies once one is rejected.
	strict, rejected bool
	// changedSinceCursor says that the collection of the batch's migration has, or may have.
	changedSinceCursor, schemasChanged bool

	decided []protocol.Verdict // new receipts
	logged  []protocol.Logged
	size    int
}

func (r *replay) keep(row protocol.RowState) {
	if r.kept += len(row.Value); r.kept > keptBytes {
		delete(r.rows, row.RowID)
	} else {
		r.rows[row.RowID] = row.Value
	}
}

func (r *replay) value(id protocol.RowID) []byte {
	if value, kept := r.rows[id]; kept {
		return value
	}
	return r.reread(id)
}

func (r *replay) decide(t protocol.Transaction) protocol.Verdict {
	verdict, known := r.receipts[t.ID]
	switch {
	case known && !bytes.Equal(verdict.Request, t.Request):
		verdict = protocol.Verdict{ID: t.ID, Request: t.Request,
			Err: protocol.Coded(protocol.Conflict, protocol.CodeIDReused, "the upstream has other ops under the id %s", t.ID)}
	case !known:
		// A rejection is stored too, or a copy that a dead owner left on its
		// way could apply after the user has discarded the transaction.
		verdict = protocol.Verdict{ID: t.ID, Request: t.Request, Err: t.Rejection}
		if verdict.Err == nil {
			verdict.Err = protocol.AsError(r.apply(t))
		}
		if verdict.Err == nil {
			verdict.Seq = r.head.Seq
		}
		r.receipts[t.ID] = verdict
		r.decided = append(r.decided, verdict)
	}
	if verdict.Err != nil {
		r.rejected = true
		for i := range t.Writes {
			r.tainted[t.Writes[i].Row()] = true
		}
	}
	return verdict
}

func (r *replay) apply(t protocol.Transaction) error {
	next := make(map[protocol.RowID][]byte, len(t.Writes))
	for i := range t.Writes {
		if r.tainted[t.Writes[i].Row()] || r.strict && r.rejected {
			return protocol.Coded(protocol.Conflict, protocol.CodeDepends, "it builds on a rejected transaction")
		}
	}
	if err := r.checkSchemas(t); err != nil {
		return err
	}
	rewritten := 0
	for i := range t.Writes {
		w := &t.Writes[i]
		current, written := next[w.Row()]
		if rewritten -= len(current); !written {
			current = r.value(w.Row())
		}
		value, err := w.Apply(current)
		if err := cmp.Or(w.Check(current), err); err != nil {
			return err
		}
		if rewritten += len(value); rewritten > maxRewritten {
			return protocol.Errorf(protocol.Conflict, "the rows that it writes are past the limit of 128 MiB: discard it, and commit it in parts")
		}
		next[w.Row()] = value
	}
	logged := protocol.Logged{ID: t.ID, Request: t.Request}
	for id, value := range next {
		before, after := protocol.RowState{RowID: id, Value: r.value(id)}, protocol.RowState{RowID: id, Value: value}
		if !bytes.Equal(before.Value, value) {
			r.head.Hash ^= before.Hash() ^ after.Hash()
			r.rows[id] = value
			r.size += rowSize(after)
			logged.Rows = append(logged.Rows, after)
		}
	}
	r.head.Seq++
	logged.Position = r.head.Position
	r.logged = append(r.logged, logged)
	if m := t.Migration; m != nil {
		r.setSchema(*m, m.From > 0 || len(logged.Rows) > 0)
	}
	return nil
}
