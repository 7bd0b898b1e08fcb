// Package sqldriver is the database/sql driver behind a member's *sql.DB. To an
// application it is the underlying SQLite driver, with the same values and the
// same errors, except that every write queues on the writer lock, checks the
// fences of its context, and is logged with the tables that it wrote.
//
// There are two kinds of pool. A drop-in (dropin.go) comes from sql.Open, opens
// its own member, and has the defaults of the underlying driver. A member's own
// (pool.go) has foreign keys on, and is stricter about transactions.
//
// # Transactions
//
// A transaction that may write takes the writer lock when it begins, and holds it
// to its end. A write outside one is a transaction of its own. BEGIN, COMMIT and
// ROLLBACK in a statement's text do what the methods do, so that none can pass
// the lock by. Reads never take it.
//
// SQLite rolls a whole transaction back after some errors. The lock is then let
// go at once. In a member's own pool, later statements fail until the
// application ends the transaction too.
//
// A text of several statements that fails takes with it a transaction that it
// began itself (script.go).
//
// database/sql uses a connection from one goroutine at a time, so nothing here
// has a mutex.
package sqldriver
