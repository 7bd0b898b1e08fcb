// Package adapter holds all of hostd's SQL on the local file: the format, rows,
// the log, receipts and terms. It knows nothing of other processes; the writer
// decides when a transaction may begin.
//
// A [File] hands out connections. Reads borrow one from its pool. A write is a
// [Tx] on a connection of the caller's own, and applies any number of requests.
//
// Never open the database, its -wal or its -shm by other means in a process
// that uses this package: closing any descriptor of them drops the process's
// locks.
package adapter
