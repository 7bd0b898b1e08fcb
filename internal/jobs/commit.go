package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// claim is a job that was claimed, with the count of losses from before.
type claim struct {
	job    *protocol.Job
	losses int
}

// record is commit with no ops of a handler's. If it is refused, it records each finish alone, and claims nothing.
func (w *worker) record(ctx context.Context, finishes []*protocol.Finish, most int) ([]claim, error) {
	claims, err := w.commit(ctx, finishes, nil, most)
	if err == nil || len(finishes) == 0 || errors.Is(err, protocol.ErrUnknownOutcome) {
		return claims, err
	}
	for _, finish := range finishes {
		_, err := w.commit(ctx, []*protocol.Finish{finish}, nil, 0)
		if errors.Is(err, protocol.ErrInvalid) { // its result is too large
			_, err = w.commit(ctx, []*protocol.Finish{w.refused(finish, err)}, nil, 0)
		}
		if err == nil {
			continue
		}
		if w.owe(false); !errors.Is(err, protocol.ErrFenced) { // else the job is another's, or cancelled
			return nil, err
		}
	}
	return nil, nil
}

// commit ends attempts, applies a handler's ops and, unless the worker is to end, claims at most so many jobs. It goes
// on until it knows the outcome or ctx has ended. Only a timeout with a handler's ops, which may be to blame, is not tried again.
func (w *worker) commit(ctx context.Context, finishes []*protocol.Finish, ofHandler []protocol.Op, most int) ([]claim, error) {
	var ops []protocol.Op
	for _, finish := range finishes {
		ops = append(ops, protocol.QueueStep{Finish: finish}.Op(w.queue))
	}
	ops = append(ops, ofHandler...)
	claims := most > 0 && !w.finishing(ctx)
	if claims {
		ops = append(ops, protocol.QueueStep{Claim: &protocol.Claim{Worker: w.self, Most: most}}.Op(w.queue))
		w.beacon.touch()
	} else if len(ops) == 0 {
		return nil, nil
	}
	w.mu.Lock()
	losses := w.losses
	w.mu.Unlock()
	for id := ""; ; {
		receipt, err := Commit(context.WithoutCancel(ctx), w.member, id, ops...)
		// That a later try has timed out says nothing of the first, which may have claimed jobs.
		switch unknown := errors.Is(err, protocol.ErrUnknownOutcome) || id != "" && errors.Is(err, protocol.ErrTimeout); {
		case err == nil && claims:
			return claimsIn(receipt.Results[len(ops)-1], losses)
		case unknown && !wait.Sleep(ctx, 100*time.Millisecond):
			w.owe(false)
			return nil, err
		case unknown:
			id = cmp.Or(id, protocol.AsError(err).ID)
		case !errors.Is(err, protocol.ErrTimeout) || len(ofHandler) > 0 || ctx.Err() != nil:
			return nil, err
		}
	}
}

func claimsIn(result json.RawMessage, losses int) (claims []claim, _ error) {
	var jobs []*protocol.Job
	err := json.Unmarshal(result, &jobs)
	for _, job := range jobs {
		claims = append(claims, claim{job, losses})
	}
	return claims, err
}

// Commit commits ops under an id, or a new one if that is empty.
func Commit(ctx context.Context, m *member.Member, id string, ops ...protocol.Op) (protocol.Receipt, error) {
	request, err := m.Request(ctx, ops, member.CommitOptions{ID: id})
	if err != nil {
		return protocol.Receipt{}, err
	}
	return m.Commit(ctx, request)
}
