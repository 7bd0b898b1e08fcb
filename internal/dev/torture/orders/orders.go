// Package orders is what the torture run and its workers say to each other, as
// JSON on standard input and output, and what the workers store.
package orders

import (
	"time"

	"github.com/hostd/hostd"
)

// Mode is a worker's second argument. The first is the database.
type Mode string

// The modes. All but a Newcomer watch, and keep two live queries.
const (
	Standing Mode = "standing" // offers the job and the source, and works the Queue
	Direct   Mode = "direct"   // offers the job, and works the Queue
	OneShot  Mode = "one-shot"
	Watcher  Mode = "watcher"  // is read-only
	Newcomer Mode = "newcomer" // stands for leader, and needs no Schema
)

// Kind is what an order asks for.
type Kind string

// The kinds.
const (
	Read     Kind = "read"        // the register Key
	Write    Kind = "write"       // the tag to the register Key
	Transact Kind = "transaction" // add the tag to the ledger, through the SQL pool
	Lock     Kind = "lock"        // hold the lock Key for a moment
	Demand   Kind = "demand"      // have the source load a row for the tag, and read it
	Look     Kind = "live query"  // give the present results of the live queries
	Enqueue  Kind = "enqueue"     // add the tag to the Queue; the release cannot
	Rest     Kind = "rest"        // withdraw the job and the source, and stop working the Queue
)

// Order is one operation. Its tag is unique, and is what a write stores.
type Order struct {
	Tag     int64
	Kind    Kind
	Key     string `json:",omitzero"`
	Timeout time.Duration
	// These are for a Write.
	IfVersion *int64 `json:",omitzero"`
	ChooseID  bool   `json:",omitzero"`
	// InTransaction is for an Enqueue, RollBack for that or a Transact, and Shared for a Lock.
	InTransaction bool `json:",omitzero"`
	RollBack      bool `json:",omitzero"`
	Shared        bool `json:",omitzero"`
}

// Topic is what a report is about.
type Topic string

// The topics.
const (
	Opened   Topic = "opened"    // the first report; with an error, also the last
	Answer   Topic = "answer"    // to the order with the Tag
	Heard    Topic = "heard"     // a commit from the watch, or the error that ends it
	JobWrote Topic = "job wrote" // or failed to
	Worked   Topic = "worked"    // on the queued Tag, with the outcome of the handler's own write
	Failed   Topic = "failed"    // a live query, the work on the Queue, or the offer of the job or the source
)

// Report is a line of a worker's output.
type Report struct {
	Topic   Topic
	Err     *hostd.Error `json:",omitzero"`
	Tag     int64        `json:",omitzero"`
	Read    int64        `json:",omitzero"` // the tag that a Read or a Demand found
	Version int64        `json:",omitzero"`
	ID      string       `json:",omitzero"`
	Hold    *Hold        `json:",omitzero"`
	View    *View        `json:",omitzero"`
	Job     *JobWrite    `json:",omitzero"`
}

// Hold is a time throughout which a lock was held, by a clock that all processes share.
type Hold struct {
	From, To time.Duration
	// Lost says that its file was deleted, which ends the promise.
	Lost bool
}

// View has the results of the live queries, each with its version. That is 0 before the first.
type View struct {
	Top                        []int64 // the tags of TopQuery
	Entries                    int64   // the count of the ledger's
	TopVersion, EntriesVersion int64
}

// TopQuery finds the registers with the highest odd tags, so that rows enter, move and leave.
var TopQuery = hostd.Query{Where: "odd = true", OrderBy: "tag desc", Limit: new(TopSize)}

// TopSize is the limit of TopQuery.
const TopSize = 3

// The collections.
const (
	Registers = "registers" // of Register
	Counted   = "counted"   // of Register: the source's count under CountKey, and the rows that it loads
	Jobs      = "jobs"      // of JobWrite
)

// Queue has tags. AddEffect, with the tag, is what the completion of each commits.
const (
	Queue     = "tags"
	AddEffect = `INSERT INTO effects VALUES(?)`
)

// CountKey is the row in which the source counts 1, 2, 3, going by its cursor.
const CountKey = "count"

// Register is a row that holds a tag.
type Register struct {
	Tag int64 `json:"tag"`
	Odd bool  `json:"odd"`
}

// JobWrite is one write by the holder of a role, or by one that was.
type JobWrite struct {
	PID, Seq int
	Term     int64
	// Way says which call wrote it.
	Way string
}

// Schema has the tables. A transaction reads total, and stores one more both there
// and as an entry's place. Beside its own term, a job stores the role's at that moment.
// A handler of the Queue likewise stores whether its claim stood.
const Schema = `
CREATE TABLE IF NOT EXISTS ledger(tag INTEGER NOT NULL, place INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS n;
CREATE TABLE IF NOT EXISTS effects(tag INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS progress(tag INTEGER NOT NULL, claimed INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS jobs(pid INTEGER NOT NULL, seq INTEGER NOT NULL, term INTEGER NOT NULL, way TEXT NOT NULL, current INTEGER NOT NULL)`
