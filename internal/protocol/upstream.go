package protocol

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// Codes of sync.
const (
	CodeUnsupported   = "unsupported"    // Failed: the upstream's schema is not one that this build knows
	CodeOtherUpstream = "other_upstream" // Failed: the scope belongs to another upstream
	CodeAccess        = "access"         // Failed: the upstream refused the login
	CodeReadOnly      = "read_only"      // Failed: the upstream does not let this login write
	CodeHash          = "hash"           // Failed: rows do not add up to the upstream's hash
	CodeOutboxFull    = "outbox_full"    // Conflict: the outbox is at its bound
	CodeRefused       = "refused"        // Conflict: a rule of the upstream's owner
	CodeDepends       = "depends"        // Conflict: builds on a blocked transaction
	CodeDiscarded     = "discarded"      // Conflict: taken out of the outbox unconfirmed
	CodeUnversioned   = "unversioned"    // Conflict: the upstream has rows, and no schema version for them
	CodeRestored      = "restored"       // Conflict: the upstream had confirmed the row, and has lost it
	CodeMaybeApplied  = "maybe_applied"  // Conflict: another copy of the file may have sent it
)

// Upstream is the authority for synced scopes: for each, an ordered log of
// transactions and the rows that they add up to.
type Upstream interface {
	// Connect subscribes to a scope. With create, it first sets up an upstream
	// that has never been used.
	Connect(ctx context.Context, scope string, create bool) (Connection, error)
	// String names the upstream for people, without any password.
	String() string
}

// Connection is one subscription to a scope. Every call ends, with an error, if the
// upstream goes silent.
type Connection interface {
	// Wake receives after the scope may have changed, and when the connection has
	// broken, which the next call then reports.
	Wake() <-chan struct{}
	// Log returns the head and the transactions that follow after and fit in
	// limit, as of one moment. It may start later if the log was compacted.
	Log(ctx context.Context, after int64, limit Limit) (Page, error)
	// Snapshot passes all rows as of the head that it returns to each, in batches
	// and in the order of their collections' and keys' bytes, with the number of rows in all.
	Snapshot(ctx context.Context, each func(rows []RowState, total int64) error) (Head, error)
	// Send applies transactions in order, each at most once however often it
	// is sent. It answers for the first or more of them, if there are any.
	Send(ctx context.Context, submission Submission) ([]Verdict, error)
	// Submit is Send of just transactions. Programs could reach it in the first release.
	Submit(ctx context.Context, transactions []Transaction) ([]Verdict, error)
	// Receipts returns the stored verdicts of those ids that have one.
	Receipts(ctx context.Context, ids []string) ([]Verdict, error)
	// Lineage says what the upstream knows of a machine, and of the place in the log that it has reached.
	Lineage(ctx context.Context, machine string, cursor int64) (Lineage, error)
	// WrittenWithin passes to each, in batches, the rows that the log shows as changed within the last
	// span of time, and reports whether the log reaches back so far.
	WrittenWithin(ctx context.Context, span time.Duration, each func([]RowID) error) (all bool, err error)
	Close()
}

// Position is a point in a scope's log, with the state hash of the rows there.
type Position struct {
	Seq  int64
	Hash int64
}

// Head is the end of a scope's log.
type Head struct {
	Position
	// Identity is the same for an upstream and for its restored dumps.
	Identity string
	Writable bool
	// Edition changes when the upstream is loaded from a dump.
	Edition int64
	// HasSchemas says that it can store schema versions, and Schemas has them by collection.
	HasSchemas bool
	Schemas    map[string]Schema
}

// Schema is a collection's schema version upstream.
type Schema struct {
	Version int64 `json:"version"`
	// Seq is the place in the log from which it holds.
	Seq int64 `json:"seq"`
	// Raised says that the rows were of another before. A writer must then know its own.
	Raised bool `json:"raised"`
}

// Migration takes a collection from one schema version to another.
type Migration struct {
	Collection string
	From, To   int64
}

// StaleMigration rejects one that would overwrite, or pass over, rows that it has not seen.
func StaleMigration(m Migration) *Error {
	return Coded(Conflict, CodeSchema, "%q has rows upstream that the migration to schema version %d has not seen: run that migration again", m.Collection, m.To)
}

// Lineage relates the upstream's log to a machine's cursor.
type Lineage struct {
	// Hash is the state hash at the cursor, or nil if the log does not have that place.
	Hash *int64
	// Unbroken says that the log has all that follows the cursor.
	Unbroken bool
	// Acknowledged is the last cursor that the machine, or a copy of its file, has acknowledged.
	Acknowledged int64
}

// Submission is what a machine sends at once.
type Submission struct {
	// Machine, unless empty, has replayed the log up to Cursor, and so needs none of its receipts up to there.
	Machine string
	Cursor  int64
	// Declared are the versions that the machine has, and the upstream lacks, with no migration to send.
	Declared     []Migration
	Transactions []Transaction
	// Strict has a rejection reject all that follow it.
	Strict bool
	// Patience, if longer than usual, is how long the upstream may take in silence.
	Patience time.Duration
}

// Page is a stretch of a scope's log.
type Page struct {
	Head Head
	// Before is the state hash at the place after which it was asked for, or nil if the log does not have that.
	Before       *int64
	Transactions []Logged
}

// Logged is a transaction in the log. One that a server program wrote has no ID.
type Logged struct {
	Position
	ID      string
	Request []byte
	Rows    []RowState
}

// RowState is a row's bytes as the upstream stores them; nil if it is absent.
type RowState struct {
	RowID
	Value []byte
}

// Hash is the row's share of the state hash, which is the XOR of all shares.
func (r RowState) Hash() int64 {
	if r.Value == nil {
		return 0
	}
	text := append(append(make([]byte, 0, 512), r.Collection...), 0)
	sum := sha256.Sum256(append(append(append(text, r.Key...), 0), r.Value...))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// Transaction is a local commit on its way up. Request is a hash of its writes.
type Transaction struct {
	ID      string
	Request []byte
	Writes  []Write
	// Schemas are the versions at which its collections were written. With AnySchema they need not be the upstream's.
	Schemas   map[string]int64
	AnySchema bool
	// Migration is set if it is one. It is then the submission's only transaction.
	Migration *Migration
	// Rejection, if set, is its verdict unless it has one already.
	Rejection *Error
}

// Verdict is the upstream's answer to a transaction: its place in the log, or
// why it was rejected.
type Verdict struct {
	ID      string
	Request []byte
	Seq     int64
	Err     *Error
}
