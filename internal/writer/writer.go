// Package writer commits requests: it takes the writer lock, applies all that
// is queued in one transaction, and reports the outcomes once they are durable.
// Leaders and direct members run the same writer; only the term differs.
//
// Jobs are applied in the order they were queued. No timer delays them: a lone
// job commits at once, and a batch is whatever came while the last one ran.
package writer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
)

// Job is a request, and on whose strength it is committed.
type Job struct {
	Request *protocol.Request
	// Term is the term of the leadership that must still be current, or 0 for
	// a direct commit.
	Term int64
	// From is handed back with the answer.
	From string
}

// Answer is what became of a job.
type Answer struct {
	Job
	Outcome protocol.Outcome
	// Stale says that the job's term has ended. Nothing was done, and there is no outcome.
	Stale bool
}

// Config sets up a writer.
type Config struct {
	// Done is called with answers and the commits just logged, from any
	// goroutine. It must not block.
	Done func([]Answer, []protocol.Entry)
	// ConnectSQL opens the connection for requests that contain users' SQL.
	ConnectSQL func() (*adapter.Conn, error)
}

// Writer is one member's way to write. It is safe for concurrent use.
type Writer struct {
	file   *adapter.File
	dir    *rundir.Dir
	config Config

	// mutex is the writer lock within the member. It guards flock and conns.
	mutex         chan struct{}
	flock         *system.FairLock
	conn, sqlConn *adapter.Conn
	wake, closed  chan struct{}
	running       sync.WaitGroup

	opener atomic.Pointer[opener]
	// holds takes a Hold to a goroutine that has mutex, but only waits for the lock.
	holds chan chan struct{}

	// batch is held by whoever commits the next jobs, and answering by whoever answers the last.
	batch, answering sync.Mutex

	mu    sync.Mutex // guards the fields below
	queue []Job
	// Jobs that leave the queue are underWay, and then beingAnswered.
	underWay, beingAnswered []Job
	// stopWaiting ends the wait for the lock, and interrupt the SQL under way.
	stopWaiting, interrupt context.CancelFunc
	expiry                 *time.Timer
	expiresAt              int64 // when expiry fires, or 0
}

// New starts a writer. It opens nothing until it has work.
func New(file *adapter.File, dir *rundir.Dir, config Config) *Writer {
	w := &Writer{
		file: file, config: config, dir: dir, flock: newFairLock(dir),
		mutex: make(chan struct{}, 1), wake: make(chan struct{}, 1), closed: make(chan struct{}), holds: make(chan chan struct{}),
	}
	w.running.Go(w.run)
	return w
}

// Enqueue adds a job. Follow it with Wake or Help.
func (w *Writer) Enqueue(job Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, job)
	w.expireBy(job.Request.Deadline)
}

// Wake has the queue committed by the writer's goroutine.
func (w *Writer) Wake() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Help commits one batch on the caller's goroutine if that needs no waiting,
// which spares a lone writer two goroutine switches. Otherwise it is Wake.
func (w *Writer) Help() {
	if next, ok := w.peek(); ok && !next.Request.HasSQL() && w.batch.TryLock() {
		var tx *adapter.Tx
		if w.tryLock(func() (err error) { tx, err = w.begin(false); return err }) {
			w.commit(tx, false)
		}
		w.batch.Unlock()
	}
	if _, more := w.peek(); more {
		w.Wake()
	}
}

func (w *Writer) peek() (Job, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return Job{}, false
	}
	return w.queue[0], true
}

func (w *Writer) run() {
	for {
		select {
		case <-w.closed:
			return
		case <-w.wake:
		}
		for w.step() {
		}
	}
}

// step commits one batch, or fails one job, and reports whether there was any.
func (w *Writer) step() bool {
	w.batch.Lock()
	defer w.batch.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w.mu.Lock()
	if len(w.queue) == 0 {
		w.mu.Unlock()
		return false
	}
	sql := w.queue[0].Request.HasSQL()
	w.stopWaiting = cancel
	w.mu.Unlock()

	crash.At(crash.BeforeBegin)
	var tx *adapter.Tx
	err := w.lock(ctx, func() (err error) { tx, err = w.begin(sql); return err })
	if err == nil {
		w.commit(tx, sql)
	} else if ctx.Err() == nil {
		w.answer(failAll(w.take(sql, maxBatch), protocol.AsError(err)), nil)
	}
	return true
}

// begin is called under the writer lock.
func (w *Writer) begin(sql bool) (tx *adapter.Tx, err error) {
	conn, connect := &w.conn, w.file.Connect
	if sql {
		conn, connect = &w.sqlConn, w.config.ConnectSQL
	}
	if *conn == nil {
		if *conn, err = connect(); err != nil {
			return nil, err
		}
	}
	return (*conn).Begin()
}

// A batch is cut off so that the first in it does not wait long for the last.
const (
	maxBatch      = 1024
	maxBatchBytes = 4 << 20
)

// take removes the next jobs from the queue: one with SQL, or up to limit without.
func (w *Writer) take(sql bool, limit int) []Job {
	w.mu.Lock()
	defer w.mu.Unlock()
	if sql {
		limit = 1
	}
	n, size := 0, 0
	for n < min(limit, len(w.queue)) && size < maxBatchBytes && w.queue[n].Request.HasSQL() == sql {
		size += w.queue[n].Request.Size()
		n++
	}
	jobs := slices.Clone(w.queue[:n])
	w.queue, w.underWay = slices.Delete(w.queue, 0, n), jobs
	return jobs
}

// largeBatch is the size from which answering a batch takes long enough to be
// worth doing beside the next.
const largeBatch = 48

// answer ends the batch under way. Batches are answered in their order.
func (w *Writer) answer(answers []Answer, entries []protocol.Entry) {
	w.answering.Lock()
	w.mu.Lock()
	w.beingAnswered, w.underWay, w.interrupt = w.underWay, nil, nil
	w.mu.Unlock()
	report := func() {
		defer w.answering.Unlock()
		w.config.Done(answers, entries)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.beingAnswered = nil
	}
	if len(answers) < largeBatch {
		report()
	} else {
		go report()
	}
}

// remove takes the matching jobs out of the queue. It is called with w.mu held.
func (w *Writer) remove(match func(Job) bool) (removed []Job) {
	w.queue = slices.DeleteFunc(w.queue, func(job Job) bool {
		if match(job) {
			removed = append(removed, job)
			return true
		}
		return false
	})
	if len(w.queue) == 0 && w.stopWaiting != nil {
		w.stopWaiting()
	}
	return removed
}

// Withdraw drops, unanswered, the queued jobs of a term, and returns once no
// job of that term is under way.
func (w *Writer) Withdraw(term int64) { w.withdraw(func(job Job) bool { return job.Term == term }) }

func (w *Writer) withdraw(match func(Job) bool) {
	for {
		w.mu.Lock()
		w.remove(match)
		busy := slices.ContainsFunc(w.underWay, match)
		if busy && w.interrupt != nil {
			w.interrupt()
		}
		busy = busy || slices.ContainsFunc(w.beingAnswered, match)
		w.mu.Unlock()
		if !busy {
			return
		}
		time.Sleep(100 * time.Microsecond)
	}
}

// Close drops all queued jobs, unanswered, and waits for the batch under way.
// The file's Close closes the connections.
func (w *Writer) Close() {
	close(w.closed)
	w.withdraw(func(Job) bool { return true })
	w.running.Wait()
	w.batch.Lock() // a caller may be helping
	defer w.batch.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.expiry != nil {
		w.expiry.Stop()
	}
	w.flock.Close()
}
