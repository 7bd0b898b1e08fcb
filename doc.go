// Package hostd lets many processes share one SQLite file, as browser tabs
// share one store.
//
// Whoever opens the file is a member. The members elect a leader, forward
// their writes to it, and hear of each other's commits. There is no daemon:
// when the leader exits or is killed, another member takes over, and writes in
// flight are neither lost nor repeated. Reads go straight to the file.
//
//	db, err := hostd.Open(ctx, "app.db")
//	defer db.Close()
//	todos := hostd.NewCollection[Todo](db, "todos")
//	receipt, err := todos.Put(ctx, "a", Todo{Title: "milk"})
//
// # Errors
//
// Errors are the same whether the member leads or follows. Each is an [*Error],
// and matches one of the kinds from [ErrFailed] to [ErrUnknownOutcome]. Only
// the last leaves open whether a commit happened: send the same ops again with
// [WithID] and the error's ID to settle it.
//
// # Deadlines
//
// A call whose context has no deadline waits for other processes for at most
// 30 s. A timeout names the process that held things up.
//
// # Hazards
//
// Do not open the database file, its -wal or its -shm by other means than
// SQLite in a process that has it open, not even to read: closing any
// descriptor drops that process's locks. A process that is stopped inside a
// write transaction blocks all writers: see [DB.Pause].
package hostd
