// Package writer is a member's way to write: the writer lock, group commit, and
// the one door to a write transaction. Leaders and direct members run the same
// writer; only the term differs.
//
// This package is part of hostd's engine. It is not covered by the
// compatibility promise: use package hostd.
//
// # Two ways in
//
// A request is queued as a [Job]. Jobs are applied in the order they were
// queued, many in one transaction, and answered once they are durable
// (queue.go, batch.go, answer.go). A batch is flushed after the writer lock is
// let go, so the next can be committed meanwhile. A lone job commits at once;
// only a slow disk makes a batch wait for more (pace.go).
//
// Everything else, such as a migration, sync or a transaction of the SQL pool,
// goes through [Writer.Begin] (tx.go), which checks the fences of its context.
// A request carries its fences with it, since it may be committed by another
// process. Either way the check is inside the transaction, so that no term can
// end between the check and the commit.
//
// # Locks
//
// A writer takes three, in this order: a mutex among the member's goroutines, a
// fair lock among the processes, and SQLite's own write lock. Only the last
// gives safety. The first two make waiting fair, and let a context end it,
// which SQLite's busy timeout does not (lock.go).
package writer
