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
	// patience is how long the next submit may take, if earlier ones have been cut off.
	patience time.Duration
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
		var replayed outbox.Replayed
		if err = e.Store.update(ctx, func(s *outbox.ScopeTx) (err error) { replayed, err = s.Replay(page); return err }); err == nil {
			e.reported.Head = page.Head.Seq
			m.Rebased(replayed.Rebased, replayed.Freed)
			m.Applied(page.Transactions[len(page.Transactions)-1].Position)
		}
	case Snapshot:
		return e.snapshot(ctx)
	case Verify:
		var hash int64
		if hash, err = e.Store.verify(ctx, m.head); err == nil {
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
	if now.Answered > before.Answered {
		e.acknowledge(ctx)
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

func (e *Engine) send(ctx context.Context) error {
	var batch protocol.Batch
	err := e.Store.update(ctx, func(s *outbox.ScopeTx) (err error) {
		batch, err = s.Take(e.machine.head, e.machine.PageLimit())
		return err
	})
	if err != nil {
		return err
	}
	var (
		verdicts []protocol.Verdict
		last     int64
	)
	if len(batch.Transactions)+len(batch.Declared) > 0 {
		verdicts, err = e.submit(ctx, batch.Submission)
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
	if len(batch.Declared) > 0 { // it has taken a place in the log, or another machine's has
		last = max(last, e.machine.cursor.Seq+1)
	}
	e.machine.Sent(last, batch.More || len(verdicts) < len(batch.Transactions))
	return nil
}

// submit gives the upstream more time after each failure, so that one that is merely slow gets through in the end.
func (e *Engine) submit(ctx context.Context, submission protocol.Submission) ([]protocol.Verdict, error) {
	const growth = 4
	submission.Patience = e.patience
	start := time.Now()
	verdicts, err := e.connection.Send(ctx, submission)
	if needed := min(growth*time.Since(start), time.Hour); err != nil {
		e.patience = max(e.patience, needed)
	} else {
		e.patience = min(e.patience, max(needed, e.patience/2))
	}
	return verdicts, err
}

// acknowledge lets the upstream drop the last receipts before a member is answered that may then exit.
// Otherwise that goes with the next submit, so a failure here costs nothing.
func (e *Engine) acknowledge(ctx context.Context) {
	if e.connection == nil || !e.machine.head.Writable {
		return
	}
	scope, err := e.Store.scope(ctx)
	if err == nil {
		_, err = e.connection.Send(ctx, protocol.Submission{Machine: scope.Machine, Cursor: scope.Cursor})
	}
	if err != nil {
		e.Log.Debug("acknowledging receipts", "scope", e.Store.Name, "error", err)
	}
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
