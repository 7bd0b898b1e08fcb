package protocol

// SyncState says how a scope stands with its upstream.
type SyncState string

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
