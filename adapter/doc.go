// Package adapter has hostd's SQL on the local file: the format, rows, the log,
// receipts, terms and indexes. It knows nothing of other processes; the writer
// decides when a transaction may begin.
//
// This package is part of hostd's engine. It is not covered by the
// compatibility promise: use package hostd.
//
// A [File] hands out connections. Reads borrow one from its pool. A write is a
// [Tx] on a connection of the caller's own, and applies any number of requests.
//
// # A request
//
// [NewRequest] checks ops in the sender. [Tx.Apply] settles the request in
// whichever process writes: it repeats the outcome of an earlier send, or applies
// all ops as one commit with the next version, or rejects them and leaves no
// trace but a receipt. The rows, the log's entry and the receipt share the
// transaction, which is why a resend can never apply twice.
//
// Errors are of three sorts. One of the kind Conflict, Invalid or NotFound is a
// verdict on the request, and becomes its outcome. One that is [Busy] asks for
// another try. Any other is the machine's, and ends the transaction;
// [File.Explain] words it for users.
//
// # Adding to it
//
// A kind of op is one element of the table in ops.go. A feature that keeps
// tables in step with commits is an [Observer] in a package beneath this one,
// such as outbox, which this one does not import.
//
// # A hazard
//
// Never open the database, its -wal or its -shm by other means in a process
// that uses this package: closing any descriptor of them drops the process's
// locks.
package adapter
