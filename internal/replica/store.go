package replica

import (
	"context"
	"slices"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/adapter/outbox"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// Store is the local file as the owner of a scope uses it. Each write checks
// that the scope has not been bound afresh.
type Store struct {
	Name   string
	Member *member.Member
	// Term is that of the owner, whose context fences each write.
	Term int64
	// Announce tells the members that the scope's status may have changed.
	Announce func()

	binding int64
}

func (s *Store) check(scope protocol.Scope) error {
	if s.binding == 0 {
		s.binding = scope.Binding
	}
	if s.binding != scope.Binding {
		return protocol.Errorf(protocol.NotFound, "the scope %q was unbound", s.Name)
	}
	return nil
}

func (s *Store) scope(ctx context.Context) (scope protocol.Scope, err error) {
	err = s.Member.Read(ctx, func(c *adapter.Conn) (err error) {
		if scope, err = outbox.Scope(c, s.Name); err != nil {
			return err
		}
		return s.check(scope)
	})
	return scope, err
}

func (s *Store) update(ctx context.Context, change func(*outbox.ScopeTx) error) error {
	err := s.Member.Update(ctx, func(tx *adapter.Tx) error {
		scope, err := outbox.OnScope(tx, s.Name)
		if err != nil {
			return err
		}
		if err := s.check(scope.Stored); err != nil {
			return err
		}
		return change(scope)
	})
	if err == nil {
		s.Announce()
	}
	return err
}

// verify hashes the confirmed rows, without the writer lock.
func (s *Store) verify(ctx context.Context, head protocol.Head) (hash int64, err error) {
	if err := s.update(ctx, func(scope *outbox.ScopeTx) error { return scope.Refresh(head) }); err != nil {
		return 0, err
	}
	err = s.Member.Snapshot(ctx, func(c *adapter.Conn, _ int64) (err error) {
		hash, err = outbox.ConfirmedHash(ctx, c, s.Name)
		return err
	})
	return hash, err
}

// judge stores the verdicts that replaying the log after cursor will not bring.
func (s *Store) judge(ctx context.Context, verdicts []protocol.Verdict, cursor int64) error {
	verdicts = slices.DeleteFunc(slices.Clone(verdicts), func(v protocol.Verdict) bool { return v.Seq > cursor })
	if len(verdicts) == 0 {
		return nil
	}
	return s.update(ctx, func(scope *outbox.ScopeTx) error { return scope.Judge(verdicts) })
}
