package writer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/sqlite"
)

// rig is a writer on a real file, with what it has reported.
type rig struct {
	*Writer
	t       *testing.T
	batches chan []Answer
	seq     int64
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig { return openRig(t, filepath.Join(t.TempDir(), "x.db")) }

func openRig(t *testing.T, path string) *rig {
	r, file := &rig{t: t, batches: make(chan []Answer, 4096)}, adapter.NewFile(sqlite.Default(), path)
	r.Writer = New(file, rundir.Of(path), Config{Done: func(answers []Answer, _ []protocol.Entry) {
		if len(answers) > 0 {
			r.batches <- answers
		}
	}})
	t.Cleanup(func() { r.Close(); check(t, file.Close()) })
	check(t, r.Create(t.Context()))
	check(t, file.Load(t.Context(), true))
	return r
}

func (r *rig) job(ops ...protocol.Op) Job {
	request, err := adapter.NewRequest("", ops)
	check(r.t, err)
	r.seq++
	request.ID, request.Sender, request.Seq = protocol.GeneratedID(1, r.seq), 1, r.seq
	request.Deadline = time.Now().Add(time.Minute).UnixNano()
	return Job{Request: request}
}

func (r *rig) send(jobs ...Job) {
	for _, job := range jobs {
		r.Enqueue(job)
	}
	r.Wake()
}

// wantBatch checks the next batch's answers: a version, an error's kind or "stale" for each.
func (r *rig) wantBatch(want string) {
	r.t.Helper()
	var got []string
	for _, a := range <-r.batches {
		switch {
		case a.Stale:
			got = append(got, "stale")
		case a.Outcome.Err != nil:
			got = append(got, string(a.Outcome.Err.Kind))
		default:
			got = append(got, fmt.Sprint(a.Outcome.Version))
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("the batch was answered %q, want %q", got, want)
	}
}

func (r *rig) raiseTerm(role string, to int64) {
	r.t.Helper()
	check(r.t, r.Update(r.t.Context(), func(tx *adapter.Tx) error {
		_, err := tx.RaiseTerm(to-1, adapter.Term{Role: role, Number: to})
		return err
	}))
}

func (r *rig) open() *Tx {
	r.t.Helper()
	tx, err := r.Begin(r.t.Context(), nil)
	check(r.t, err)
	r.t.Cleanup(tx.Rollback)
	return tx
}

func insert(key string) protocol.Op {
	return protocol.Op{Kind: protocol.OpInsert, Collection: "c", Key: key, Value: []byte(`{}`)}
}

func statement(text string) protocol.Op { return protocol.Op{Kind: protocol.OpSQL, SQL: text} }

func wantError(t *testing.T, err error, kind protocol.Kind, words string) {
	t.Helper()
	if !errors.Is(err, &protocol.Error{Kind: kind}) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that is %s and says %q", err, kind, words)
	}
}

func TestJobsThatQueueUpCommitTogetherAndInOrder(t *testing.T) {
	r := newRig(t)
	tx := r.open()
	r.send(r.job(insert("a")), r.job(insert("b")))
	r.send(r.job(insert("c")))
	tx.Rollback()
	r.wantBatch("1 2 3")
}

func TestARejectedJobLeavesNoTraceAndHurtsNoOther(t *testing.T) {
	r := newRig(t)
	r.send(r.job(insert("a")), r.job(insert("b"), insert("a")), r.job(insert("b")))
	r.wantBatch("1 conflict 2")
}

func TestAJobThatRollsTheBatchBackFailsAlone(t *testing.T) {
	r := newRig(t)
	conn, err := r.file.Connect()
	check(t, err)
	check(t, conn.Script(t.Context(), `CREATE TRIGGER trap BEFORE INSERT ON hostd_rows WHEN new.key = 'bad' BEGIN SELECT raise(ROLLBACK, 'no'); END`))
	r.send(r.job(insert("a")), r.job(insert("bad")), r.job(insert("c")))
	r.wantBatch("1 conflict 2")
}

func TestAJobWithSQLHasATransactionOfItsOwn(t *testing.T) {
	r := newRig(t)
	r.send(r.job(insert("a")), r.job(statement(`CREATE TABLE t(n)`)), r.job(statement(`INSERT INTO t VALUES(1)`)), r.job(insert("b")), r.job(insert("c")))
	for _, want := range []string{"1", "2", "3", "4 5"} {
		r.wantBatch(want)
	}
}

func TestALoneJobCommitsOnItsCallersGoroutine(t *testing.T) {
	r := newRig(t)
	r.Enqueue(r.job(insert("a")))
	if r.CommitInline(); len(r.batches) != 1 {
		t.Error("the job was not answered before CommitInline returned")
	}
}

func TestAJobOfAnEndedTermIsStaleEvenAfterJobsOfThatTerm(t *testing.T) {
	r := newRig(t)
	inTerm := func(term int64, key string) Job { job := r.job(insert(key)); job.Term = term; return job }
	r.raiseTerm(adapter.LeaderRole, 1)
	r.send(inTerm(1, "a"))
	r.wantBatch("1")
	openRig(t, r.file.Path()).raiseTerm(adapter.LeaderRole, 2)
	r.send(inTerm(1, "b"), inTerm(0, "c"), inTerm(2, "d"))
	r.wantBatch("stale 2 3")
}

func TestAJobThatExpiresInTheQueueWasNotWrittenUnlessItIsAResend(t *testing.T) {
	r := newRig(t)
	r.open()
	first, resend := r.job(insert("a")), r.job(insert("b"))
	resend.Request.FirstSent = 1
	for job, want := range map[Job]string{first: "timeout", resend: "unknown_outcome"} {
		job.Request.Deadline = time.Now().UnixNano()
		r.send(job)
		r.wantBatch(want)
	}
}

func TestWithdrawDropsOnlyTheJobsOfItsTerm(t *testing.T) {
	r := newRig(t)
	r.raiseTerm(adapter.LeaderRole, 1)
	tx, led := r.open(), r.job(insert("a"))
	led.Term = 1
	r.send(led, r.job(insert("a")))
	r.Withdraw(1)
	tx.Rollback()
	r.wantBatch("1")
}

func TestEachWayInChecksTheFencesOfItsContext(t *testing.T) {
	r := newRig(t)
	r.raiseTerm("job:a", 1)
	r.raiseTerm("job:b", 1)
	ctx := WithFence(WithFence(t.Context(), r.file.Path(), protocol.Fence{Role: "job:a", Term: 1}), r.file.Path(), protocol.Fence{Role: "job:b", Term: 1})
	ctx = WithFence(ctx, "/another.db", protocol.Fence{Role: "job:a", Term: 9})
	writes := 0
	ways := []func() error{
		func() error { return r.Update(ctx, func(*adapter.Tx) error { writes++; return nil }) },
		func() error { return r.Maintain(ctx, func() error { writes++; return nil }) },
		func() error { tx := r.open(); defer tx.Rollback(); return tx.CheckFences(ctx) },
	}
	for _, write := range ways {
		check(t, write())
	}
	r.raiseTerm("job:a", 2)
	for _, write := range ways {
		wantError(t, write(), protocol.Conflict, `term 1 of role "job:a" has ended`)
	}
	if writes != 2 {
		t.Errorf("%d writes ran, want only the 2 before the term ended", writes)
	}
}

func TestAWaitForAnotherWriterEndsWithItsContextAndNamesTheHolder(t *testing.T) {
	r := newRig(t)
	tx := openRig(t, r.file.Path()).open()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := r.Begin(ctx, nil)
	wantError(t, err, protocol.Timeout, "has a transaction open")
	tx.Rollback()
	r.open()
}

func TestAPausedWriterLetsOthersGoFirst(t *testing.T) {
	r := newRig(t)
	other := openRig(t, r.file.Path())
	resume, err := r.Pause(t.Context())
	check(t, err)
	r.send(r.job(insert("a")))
	other.send(other.job(insert("b")))
	other.wantBatch("1")
	resume()
	r.wantBatch("2")
}

func TestAWriteInsideItsOwnTransactionFailsInsteadOfWaitingForEver(t *testing.T) {
	r := newRig(t)
	r.open().Interactive()
	_, err := r.Begin(t.Context(), nil)
	wantError(t, err, protocol.Invalid, "would wait for it for ever")
}

func TestAJobThatComesAfterItsTermWasWithdrawnDoesNotOvertake(t *testing.T) {
	r := newRig(t)
	r.raiseTerm(adapter.LeaderRole, 1)
	ended := make(chan struct{})
	first, second := r.job(insert("a")), r.job(insert("b"))
	first.Term, first.Ended, second.Term, second.Ended = 1, ended, 1, ended
	r.Enqueue(first)
	close(ended)
	r.Withdraw(1)
	r.send(second, r.job(insert("c")))
	r.wantBatch("1") // of c alone
}

func TestAResendToALeaderThatLostItsFileIsToldSo(t *testing.T) {
	resend := Job{Request: &protocol.Request{ID: "a", FirstSent: 1}, Term: 1}
	got := refuseUnchecked(resend, protocol.Coded(protocol.Failed, protocol.CodeReplaced, "it was moved")).Outcome.Err
	if got.Kind != protocol.UnknownOutcome || got.Code != protocol.CodeReplaced {
		t.Errorf("the answer is of kind %q, with the code %q", got.Kind, got.Code)
	}
}

// A watcher takes the entries of one announcement for all that there were.
func TestBatchesAreNotReportedTogetherAcrossAnothersCommit(t *testing.T) {
	var reported [][]int64
	w := &Writer{config: Config{Done: func(_ []Answer, entries []protocol.Entry) {
		var versions []int64
		for _, entry := range entries {
			versions = append(versions, entry.Version)
		}
		reported = append(reported, versions)
	}}}
	for _, entries := range [][]protocol.Entry{{{Version: 1}}, nil, {{Version: 2}, {Version: 3}}, nil, {{Version: 5}}} {
		w.ended = append(w.ended, &batch{committed: &adapter.Committed{Entries: entries}, settled: true})
	}
	for w.answerNext() {
	}
	if got := fmt.Sprint(reported); got != "[[1 2 3] [5]]" {
		t.Errorf("they were reported as %s", got)
	}
}
