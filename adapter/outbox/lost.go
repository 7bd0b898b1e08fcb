package outbox

import (
	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// A confirmed row that a restored upstream no longer has becomes a blocked item, before all others.
// So it stays visible, and the user sends it again or drops it as any other.

const (
	lostMessage = "the upstream was restored to an earlier state, and lacks this: retry sends it again, and discard drops it"
	// rewrittenMessage is for a row that may have lost nothing.
	rewrittenMessage = "the upstream was restored to an earlier state, and may have written this row since: a forced retry sends this value again, and discard takes the upstream's"
)

// keepLost comes before a row gets the value that the restored upstream has.
func (b *rebase) keepLost(swap *Swap, row protocol.RowState, rewritten bool) error {
	if !b.bound(row.Collection) {
		return nil
	}
	r, err := b.confirmedRow(row.RowID)
	if err != nil {
		return err
	}
	var ours []byte
	if r != nil {
		ours, _ = checkUpstreamRow(protocol.RowState{RowID: row.RowID, Value: r.Bytes(0)}) // an invalid one was never shown
	}
	rewritten = rewritten || !swap.KnowsRewritten && row.Value != nil
	if jsondoc.Same(ours, row.Value) || ours == nil && (rewritten || r != nil && r[0] != nil) { // a new row takes nothing away
		return nil
	}
	w := protocol.Write{Kind: protocol.OpPut, Collection: row.Collection, Key: row.Key, Value: ours, If: jsondoc.Fingerprint(row.Value), Adopt: true}
	message := lostMessage
	if ours == nil {
		w.Kind = protocol.OpDelete
	} else if rewritten {
		w.If, message = jsondoc.Fingerprint(ours), rewrittenMessage
	}
	swap.Lost++
	e := &item{OutboxEntry: protocol.OutboxEntry{ID: newID("row-"), Ops: []protocol.Write{w}}}
	if err := b.insertFirst(e); err != nil {
		return err
	}
	if err := b.noteLostSchema(swap, e); err != nil {
		return err
	}
	return b.block(e, protocol.Coded(protocol.Conflict, protocol.CodeRestored, "%s", message))
}

// noteLostSchema keeps such items from counting as the oldest, for their place: they are of the confirmed rows' version.
func (b *rebase) noteLostSchema(swap *Swap, first *item) error {
	collection := first.Ops[0].Collection
	if changes, err := b.schemaChanges(); len(changes) == 0 || swap.dated[collection] {
		return err
	} else if swap.dated == nil {
		swap.dated = map[string]bool{}
	}
	swap.dated[collection] = true
	version, err := b.confirmedSchema(collection)
	if err != nil {
		return err
	}
	return b.noteChange(schemaChange{collection: collection, seq: first.seq, old: version})
}

// dropRecovered removes such an item once another machine has sent the same.
func (b *rebase) dropRecovered(row protocol.RowState) (dropped bool, err error) {
	r, err := b.tx.QueryRow(itemSQL+`WHERE code = '`+protocol.CodeRestored+`' AND seq = (SELECT min(seq) FROM hostd_outbox_rows WHERE collection = ? AND key = ?)`,
		row.Collection, row.Key)
	if r == nil {
		return false, err
	}
	e, err := itemOf(r)
	if err != nil || !jsondoc.Same(e.Ops[0].Value, row.Value) {
		return false, err
	}
	return true, b.remove(e)
}
