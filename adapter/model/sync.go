package model

import "time"

// SyncState says how a scope stands with its upstream.
type SyncState string

// SyncStatus is how one scope stands. Every member reads the same.
type SyncStatus struct {
	Scope       string   `json:"scope"`
	Collections []string `json:"collections"`
	// Upstream is its address, with no password.
	Upstream string    `json:"upstream"`
	State    SyncState `json:"state"`
	// Cursor is how far the upstream's log has been applied, and Head how far it is known to reach.
	Cursor int64 `json:"cursor"`
	Head   int64 `json:"head"`
	// Writable says that the upstream lets the scope's owner write.
	Writable bool `json:"writable"`
	// Complete says that the scope has been loaded whole, with nothing kept aside.
	Complete bool `json:"complete"`
	// Strict says that nothing passes a blocked transaction.
	Strict bool `json:"strict,omitzero"`
	// Pending and Blocked count transactions in the outbox, and KeptAside the
	// upstream's rows that are not shown.
	Pending   int64 `json:"pending"`
	Blocked   int64 `json:"blocked"`
	KeptAside int64 `json:"keptAside"`
	// Loaded of Total rows have arrived, while a snapshot is under way.
	Loaded int64 `json:"loaded,omitzero"`
	Total  int64 `json:"total,omitzero"`
	// LastError is the last trouble, until the scope is in step again.
	LastError *Error `json:"lastError,omitzero"`
	// LastSent and LastReceived are zero until that has happened.
	LastSent     time.Time `json:"lastSent,omitzero"`
	LastReceived time.Time `json:"lastReceived,omitzero"`
}

// OutboxEntry is a transaction in the outbox.
type OutboxEntry struct {
	Scope string `json:"scope"`
	// ID and Version are those of the local commit. A row that was there before
	// its collection was bound goes up alone, with version 0.
	ID      string    `json:"id"`
	Version int64     `json:"version"`
	Created time.Time `json:"created"`
	// State is "pending" or "blocked".
	State string `json:"state"`
	// Err says why it is blocked.
	Err *Error  `json:"error,omitzero"`
	Ops []Write `json:"ops"`
}

// KeptAside is a row of the upstream that the local file does not show.
type KeptAside struct {
	Scope      string `json:"scope"`
	Collection string `json:"collection"`
	Key        string `json:"key"`
	Reason     string `json:"reason"`
	// Text is the document as the upstream stores it, which may not be valid here.
	Text string `json:"text"`
}

// Limit bounds a number of transactions and their size.
type Limit struct {
	Count int
	Bytes int64
}
