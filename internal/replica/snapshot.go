package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

const (
	// A step of a swap should hold the writer lock for about stepTime. The first has firstStepRows.
	stepTime                   = 200 * time.Millisecond
	firstStepRows, minStepRows = 10_000, 500
)

func (e *Engine) snapshot(ctx context.Context) error {
	head, err := e.stage(ctx)
	if err != nil {
		return err
	}
	swap, err := e.planSwap(ctx, head)
	if err != nil {
		return err
	}
	for done, rows := false, firstStepRows; !done; {
		var locked time.Time
		if err := e.Store.update(ctx, func(s *outbox.ScopeTx) (err error) {
			locked = time.Now()
			done, err = s.Step(swap, rows)
			return err
		}); err != nil {
			return err
		}
		fitting := int(float64(rows) * stepTime.Seconds() / time.Since(locked).Seconds())
		rows = max(minStepRows, min(fitting, 2*rows))
	}
	if swap.Lost > 0 {
		e.Store.Member.Warn(fmt.Sprintf("the upstream of the scope %q was restored to an earlier state, and lacks what it had confirmed for %d of its rows. "+
			"That is kept, blocked, in the outbox: `hostd outbox retry` sends it again, and `hostd outbox discard` drops it", e.Store.Name, swap.Lost))
	}
	e.machine.Loaded(head)
	return nil
}

// stage stores the rows in which the upstream differs, and returns the head that they are as of.
func (e *Engine) stage(ctx context.Context) (head protocol.Head, err error) {
	for more := true; more; {
		if err := e.Store.update(ctx, func(s *outbox.ScopeTx) (err error) { more, err = s.ClearStage(); return err }); err != nil {
			return head, err
		}
	}
	var hash, loaded, total int64
	differ := outbox.Differ{
		Read: func(after protocol.RowID) ([]protocol.RowState, error) {
			return member.Read(ctx, e.Store.Member, func(c *adapter.Conn) ([]protocol.RowState, error) {
				return outbox.ConfirmedAfter(ctx, c, e.Store.Name, after)
			})
		},
		Stage: func(rows []protocol.RowState) error {
			staged := outbox.PrepareStage(rows)
			return e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.Stage(staged, loaded, total) })
		},
	}
	head, err = e.connection.Snapshot(ctx, func(rows []protocol.RowState, all int64) error {
		for _, row := range rows {
			hash ^= row.Hash()
		}
		loaded, total = loaded+int64(len(rows)), all
		return differ.Next(rows)
	})
	if err != nil {
		return head, err
	} else if hash != head.Hash {
		return head, protocol.Coded(protocol.Failed, protocol.CodeHash,
			"the upstream's rows do not add up to its own hash, so they were changed directly: if they are right, run SELECT hostd.rehash(SCOPE) there")
	}
	return head, differ.End()
}

// planSwap finds out what has become, upstream, of the rows that were confirmed and of those in the outbox.
func (e *Engine) planSwap(ctx context.Context, head protocol.Head) (*outbox.Swap, error) {
	scope, err := e.Store.scope(ctx)
	if err != nil {
		return nil, err
	}
	lineage, err := e.connection.Lineage(ctx, scope.Machine, scope.Cursor)
	if err != nil {
		return nil, err
	}
	copied := lineage.Acknowledged > scope.Cursor // another copy of this file has come further
	swap := &outbox.Swap{Head: head, Restored: scope.LeftBy(head, lineage.Hash), Untraceable: copied && !lineage.Unbroken}
	if swap.Restored {
		// The upstream still had its old rows when they were last heard of. So what it has written since came after the restore.
		swap.KnowsRewritten, err = e.connection.WrittenWithin(ctx, time.Since(scope.LastReceived), func(rows []protocol.RowID) error {
			return e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.MarkRewritten(rows) })
		})
		if err != nil {
			return nil, err
		}
	}
	tickets, err := member.Read(ctx, e.Store.Member, func(c *adapter.Conn) ([]string, error) { return outbox.Tickets(ctx, c, scope.Scope, !copied) })
	if err != nil {
		return nil, err
	}
	swap.Verdicts, err = e.connection.Receipts(ctx, tickets)
	return swap, err
}
