package writer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/rundir"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
)

// Config sets up a writer.
type Config struct {
	// Done is called with answers and the commits just logged, which are as durable as
	// was asked and have no gap between them. Any goroutine may call it. It must not block.
	Done func([]Answer, []protocol.Entry)
	// SQL prepares the connection for requests that contain users' SQL.
	SQL adapter.SQLSetup
}

// Writer is one member's way to write. It is safe for concurrent use.
type Writer struct {
	file   *adapter.File
	dir    *rundir.Dir
	config Config
	trace  *rundir.KeptFile

	// mutex is the writer lock within the member: a channel, so that a wait for it
	// can end with a context. It guards flock and the two connections.
	mutex chan struct{}
	flock *system.FairLock
	// Users' SQL has a connection of its own, as the authorizer slows every statement.
	conn, sqlConn *adapter.Conn
	// writing says that the holder of mutex has SQLite's lock, and waits no more.
	writing atomic.Bool
	txOwner atomic.Pointer[txOwner]

	// pausing is held by the one Pause that waits for the writer. standBack takes
	// it to a goroutine that has mutex, but only waits for the other locks.
	pausing   chan struct{}
	standBack chan chan struct{}
	// checkpointing is held by a checkpoint that runs beside commits, or by a pause.
	checkpointing chan struct{}

	wake, checkpointDue wait.Signal
	// closed ends all waits for the locks, and drained the writer's goroutines.
	closed, drained chan struct{}
	running         sync.WaitGroup

	mu    sync.Mutex // guards the fields below
	queue []Job
	// Jobs that leave the queue are inCommit, and then among the ended until they are answered.
	inCommit []Job
	ended    []*batch
	// committing says that a goroutine commits the next jobs, and answering that one
	// answers the last. Each stage keeps its order, while they and the flushes overlap.
	committing, answering bool
	// progress is notified as either stage ends, and queued for each new job.
	progress, queued wait.Cond
	// expected is the number of jobs that were answered or queued at answeredAt.
	expected   int
	answeredAt time.Time
	// stopWaiting ends the wait for the lock, and interrupt the SQL under way.
	stopWaiting, interrupt context.CancelFunc
	expiry                 *time.Timer
	expiresAt              int64 // when expiry fires, or 0
	// batchTx is the transaction of the jobs inCommit. None is applied once aborted is set.
	batchTx *adapter.Tx
	aborted bool
	// pauses counts those not yet resumed. The last to be calls release.
	pauses  int
	release func()
}

// New starts a writer. It opens nothing until it has work.
func New(file *adapter.File, dir *rundir.Dir, config Config) *Writer {
	w := &Writer{
		file: file, config: config, dir: dir, flock: newFairLock(dir), trace: dir.Keep(tracePath(dir)),
		mutex: make(chan struct{}, 1), wake: wait.NewSignal(), checkpointDue: wait.NewSignal(), closed: make(chan struct{}), drained: make(chan struct{}),
		pausing: make(chan struct{}, 1), standBack: make(chan chan struct{}), checkpointing: make(chan struct{}, 1),
	}
	for range adapter.MaxFlushes { // each flushes the batch that it has committed
		w.running.Go(w.run)
	}
	w.running.Go(w.runCheckpoints)
	return w
}

// begin starts a transaction on one of the writer's own connections, under the writer lock.
func (w *Writer) begin(sql bool) (tx *adapter.Tx, err error) {
	conn, connect := &w.conn, w.file.Connect
	if sql {
		conn, connect = &w.sqlConn, func() (*adapter.Conn, error) { return w.file.ConnectSQL(w.config.SQL, adapter.SQLUse{Confined: true}) }
	}
	if *conn == nil {
		if *conn, err = connect(); err != nil {
			return nil, err
		}
	}
	return (*conn).Begin()
}

// Abort is for a Close that has waited long enough. The batch under way is rolled
// back after its current statement, and no other is applied.
func (w *Writer) Abort() {
	w.mu.Lock()
	tx := w.batchTx
	w.aborted = true
	w.mu.Unlock()
	if tx != nil {
		_ = tx.Close() // its connection, which is the one thing that another goroutine may do to it
	}
}

// Close drops all queued jobs, unanswered, and waits for the batch under way.
// The file's Close closes the connections.
func (w *Writer) Close() {
	close(w.closed)
	w.withdraw(func(Job) bool { return true })
	close(w.drained)
	w.running.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.committing { // a caller may be about to commit inline
		w.awaitProgress()
	}
	if w.expiry != nil {
		w.expiry.Stop()
	}
	w.flock.Close()
	w.trace.Close()
}
