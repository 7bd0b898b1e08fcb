package protocol

import "github.com/hostd/hostd/adapter/model"

// The values that users see are declared, and documented, in package model.
type (
	Kind        = model.Kind
	Error       = model.Error
	OpKind      = model.OpKind
	Op          = model.Op
	Receipt     = model.Receipt
	Commit      = model.Commit
	Change      = model.Change
	RowID       = model.RowID
	Write       = model.Write
	SyncState   = model.SyncState
	SyncStatus  = model.SyncStatus
	OutboxEntry = model.OutboxEntry
	KeptAside   = model.KeptAside
	Limit       = model.Limit

	UndoResult   = model.UndoResult
	UndoConflict = model.UndoConflict
)
