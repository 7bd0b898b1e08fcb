package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/protocol"
)

// The upstream is asked for its head this often even if it wakes nobody: a
// restore or a GRANT sends no notification.
const (
	pollInterval   = 5 * time.Second
	pausedInterval = time.Second
)

// Engine syncs one scope for the member that holds its role.
type Engine struct {
	Upstream protocol.Upstream
	Store    *Store
	Limits   Limits
	// Changed receives after a local commit or a change of the scope's status.
	Changed <-chan struct{}
	Log     *slog.Logger

	machine    *Machine
	connection protocol.Connection
	page       protocol.Page
	reported   protocol.SyncProgress
	fetched    time.Time
}

// Run returns when ctx ends, the term is over, or sync cannot go on.
func (e *Engine) Run(ctx context.Context) error {
	defer e.disconnect()
	scope, err := e.Store.scope(ctx)
	if err != nil {
		return err
	}
	e.machine = NewMachine(scope.Identity, protocol.Position{Seq: scope.Cursor, Hash: scope.Hash}, e.Limits)
	e.machine.Asked(scope.Asked)
	for {
		action := e.machine.Next()
		err := e.report(ctx)
		if action == Stop {
			return e.machine.err
		}
		if err == nil || action == Rest {
			err = e.do(ctx, action)
		}
		if err == nil {
			err = e.listen(ctx)
		}
		if ctx.Err() != nil {
			return protocol.AsError(ctx.Err())
		}
		if errors.Is(err, errFenced) || errors.Is(err, errUnbound) || errors.Is(err, errReplaced) {
			return err
		}
		if err != nil {
			e.machine.Failed(err)
		}
	}
}

var (
	errFenced   = &protocol.Error{Kind: protocol.Conflict, Code: protocol.CodeFenced}
	errReplaced = &protocol.Error{Kind: protocol.Failed, Code: protocol.CodeReplaced}
	errUnbound  = &protocol.Error{Kind: protocol.NotFound}
)

func (e *Engine) disconnect() {
	if e.connection != nil {
		e.connection.Close()
		e.connection = nil
	}
}

func (e *Engine) do(ctx context.Context, action Action) (err error) {
	m := e.machine
	switch action {
	case Connect:
		e.disconnect()
		if e.connection, err = e.Upstream.Connect(ctx, e.Store.Name, m.identity == ""); err == nil {
			m.Connected()
		}
	case Fetch:
		if e.page, err = e.connection.Log(ctx, m.cursor.Seq, m.Limit()); err == nil {
			e.fetched = time.Now()
			m.Fetched(e.page)
		}
	case Apply:
		page := e.page
		e.page = protocol.Page{}
		if err = e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.Replay(page) }); err == nil {
			e.reported.Head = page.Head.Seq
			m.Applied(page.Transactions[len(page.Transactions)-1].Position)
		}
	case Snapshot:
		return e.snapshot(ctx)
	case Verify:
		var hash int64
		if hash, err = e.Store.verify(ctx); err == nil {
			m.Verified(hash)
		}
	case Send:
		return e.send(ctx)
	case Idle:
		return e.idle(ctx)
	case Rest:
		e.rest(ctx)
	case Stop:
	}
	return err
}

// report stores the machine's progress if it has changed, so that an idle or
// offline scope writes nothing.
func (e *Engine) report(ctx context.Context) error {
	now, before := e.machine.Progress(), e.reported
	if now.Err != nil && before.Err != nil && now.Err.Message == before.Err.Message {
		now.Err = before.Err
	}
	if next := e.machine.Next(); next == Apply || next == Fetch {
		before.Head = now.Head // Apply stores it
	}
	if now == before {
		return nil
	}
	if now.State != before.State || now.Err != before.Err {
		e.Log.Debug("sync", "scope", e.Store.Name, "state", now.State, "error", e.machine.err)
	}
	if err := e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.Report(e.Store.Term, e.Upstream.String(), now) }); err != nil {
		return err
	}
	e.reported = now
	return nil
}

func (e *Engine) snapshot(ctx context.Context) error {
	if err := e.Store.update(ctx, (*outbox.ScopeTx).ClearStage); err != nil {
		return err
	}
	var hash, loaded int64
	head, err := e.connection.Snapshot(ctx, func(rows []protocol.RowState, total int64) error {
		for _, row := range rows {
			hash ^= row.Hash()
		}
		loaded += int64(len(rows))
		return e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.Stage(rows, loaded, total) })
	})
	if err != nil {
		return err
	}
	if hash != head.Hash {
		return protocol.Coded(protocol.Failed, protocol.CodeHash,
			"the upstream's rows do not add up to its own hash, so they were changed directly: if they are right, run SELECT hostd.rehash(SCOPE) there")
	}
	// The snapshot may hold transactions whose reply was lost. They must leave
	// the outbox with the swap, or an increment would show twice.
	sent, err := e.Store.sent(ctx)
	if err != nil {
		return err
	}
	verdicts, err := e.connection.Receipts(ctx, sent)
	if err != nil {
		return err
	}
	if err := e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.Swap(head, verdicts) }); err != nil {
		return err
	}
	e.machine.Loaded(head)
	return nil
}

func (e *Engine) send(ctx context.Context) error {
	var batch protocol.Batch
	err := e.Store.update(ctx, func(s *outbox.ScopeTx) (err error) {
		batch, err = s.Take(e.Limits.Page)
		return err
	})
	if err != nil {
		return err
	}
	var (
		verdicts []protocol.Verdict
		last     int64
	)
	if len(batch.Transactions) > 0 {
		verdicts, err = e.connection.Submit(ctx, batch.Transactions)
		if errors.Is(err, errReadOnly) {
			return cmp.Or(e.Store.update(ctx, func(s *outbox.ScopeTx) error { return s.PutBack(batch) }), err)
		} else if err != nil {
			return err
		}
		if err := e.Store.judge(ctx, verdicts, e.machine.cursor.Seq); err != nil {
			return err
		}
	}
	for _, verdict := range verdicts {
		last = max(last, verdict.Seq)
	}
	e.machine.Sent(last, batch.More || len(verdicts) < len(batch.Transactions))
	return nil
}

// listen passes on what has happened during an action, without waiting.
func (e *Engine) listen(ctx context.Context) error {
	if e.connection != nil {
		select {
		case <-e.connection.Wake():
			e.machine.Woken()
		default:
		}
	}
	select {
	case <-e.Changed:
		return e.look(ctx)
	default:
		return nil
	}
}

// look finds out whether a local change is one that concerns the scope.
func (e *Engine) look(ctx context.Context) error {
	scope, err := e.Store.scope(ctx)
	if err != nil {
		return err
	}
	if scope.Pending > 0 {
		e.machine.Written()
	}
	e.machine.Asked(scope.Asked)
	return nil
}

func (e *Engine) idle(ctx context.Context) error {
	interval := pollInterval
	if !e.machine.head.Writable && e.machine.connection.unsent {
		interval = pausedInterval
	}
	select {
	case <-e.Changed:
		return e.look(ctx)
	case <-e.connection.Wake():
	case <-time.After(interval - time.Since(e.fetched)):
	case <-ctx.Done():
	}
	e.machine.Woken()
	return nil
}

func (e *Engine) rest(ctx context.Context) {
	e.disconnect()
	over := time.After(e.machine.Backoff(rand.Float64()))
	for e.machine.Next() == Rest {
		select {
		case <-e.Changed:
			if errors.Is(e.look(ctx), errUnbound) {
				return
			}
		case <-over:
			e.machine.Rested()
		case <-ctx.Done():
			return
		}
	}
}
