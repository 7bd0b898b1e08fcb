package protocol

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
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
	// Snapshot passes all rows as of the head that it returns to each, in
	// batches, with the number of rows in all.
	Snapshot(ctx context.Context, each func(rows []RowState, total int64) error) (Head, error)
	// Submit applies transactions in order, each at most once however often it
	// is sent. It answers for the first or more of them.
	Submit(ctx context.Context, transactions []Transaction) ([]Verdict, error)
	// Receipts returns the stored verdicts of those ids that have one.
	Receipts(ctx context.Context, ids []string) ([]Verdict, error)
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
}

// Page is a stretch of a scope's log.
type Page struct {
	Head         Head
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
}

// Verdict is the upstream's answer to a transaction: its place in the log, or
// why it was rejected.
type Verdict struct {
	ID      string
	Request []byte
	Seq     int64
	Err     *Error
}
