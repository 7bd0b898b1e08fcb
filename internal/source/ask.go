package source

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/internal/wait"
)

// RemoteResult converts to hostd.RemoteResult.
type RemoteResult struct {
	Value json.RawMessage
	Err   error
}

// Ask puts a remote query to a collection's source, and streams its results.
func (s *Sources) Ask(ctx context.Context, collection string, q RemoteQuery) (iter.Seq2[RemoteResult, error], error) {
	want, err := q.want()
	if err = cmp.Or(protocol.CheckCollection(collection), err); err != nil {
		return nil, protocol.AsError(err)
	}
	unread := wait.NewBuffer(demand.Backlog, func(demand.Answer) int { return 1 })
	release, err := s.want(ctx, collection, want, unread.AddOrEvict)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	id := [2]string{collection, q.ID}
	if q.ID != "" {
		if earlier, ok := s.remoteQueries.Swap(id, &end); ok {
			(*earlier.(*context.CancelCauseFunc))(protocol.ErrSuperseded)
		}
	}
	unwatch := context.AfterFunc(s.member.Life(), func() { end(protocol.Closed()) })
	context.AfterFunc(ctx, func() {
		unwatch()
		release()
		s.remoteQueries.CompareAndDelete(id, &end)
	})
	return func(yield func(RemoteResult, error) bool) {
		defer end(nil)
		for ctx.Err() == nil {
			for _, answer := range unread.TakeAll() {
				if ctx.Err() == nil && !yield(RemoteResult{answer.Value, errorOf(answer)}, nil) {
					return
				}
			}
			select {
			case <-unread.Ready():
			case <-ctx.Done():
			}
		}
		yield(RemoteResult{}, protocol.EndOf(ctx))
	}, nil
}
