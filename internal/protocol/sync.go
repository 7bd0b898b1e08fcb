package protocol

// The states of a scope.
const (
	SyncConnecting   SyncState = "connecting"
	SyncSyncing      SyncState = "syncing"
	SyncLive         SyncState = "live"
	SyncReconnecting SyncState = "reconnecting"
	SyncResyncing    SyncState = "resyncing"
	SyncUnsupported  SyncState = "unsupported"
	SyncFailed       SyncState = "failed"
	SyncClosed       SyncState = "closed"
)

// SyncProgress is what a scope's owner stores for the other members to read.
type SyncProgress struct {
	State    SyncState
	Head     int64
	Writable bool
	Err      *Error
	// Answered is how many requests to sync now have been met.
	Answered int64
}

// Scope is all that the local file records about a scope.
type Scope struct {
	SyncStatus
	// Binding differs each time a scope of this name is bound afresh.
	Binding int64
	// Identity is the upstream's, from the first snapshot on; Hash is the state hash at Cursor.
	Identity string
	Hash     int64
	// Asked counts requests to sync now.
	Asked, Answered int64
	// Machine is this file's name upstream, and Edition the upstream's when it was last checked, or 0.
	Machine string
	Edition int64
	// Term is that of the owner that last reported.
	Term int64
}

// Batch is the next transactions to submit.
type Batch struct {
	Submission
	// More says that others wait behind them.
	More bool
	// First lists the ids of those that have never been submitted before.
	First []string
}
