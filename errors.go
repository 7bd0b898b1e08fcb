package hostd

import (
	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/protocol"
)

// Error is every error that hostd returns. See [model.Error] for its fields.
type Error = model.Error

// The kinds of error, for errors.Is. All but ErrUnknownOutcome mean that
// nothing was written.
var (
	ErrFailed         = protocol.ErrFailed
	ErrInvalid        = protocol.ErrInvalid
	ErrNotFound       = protocol.ErrNotFound
	ErrConflict       = protocol.ErrConflict
	ErrTimeout        = protocol.ErrTimeout
	ErrUnknownOutcome = protocol.ErrUnknownOutcome
)

// Finer causes, for errors.Is.
var (
	// ErrVersion is the conflict of an IfVersion that did not hold.
	ErrVersion = protocol.ErrVersion
	// ErrExists is the conflict of an insert whose key exists.
	ErrExists = protocol.ErrExists
	// ErrClosed is the failure of a call on a closed DB.
	ErrClosed = protocol.ErrClosed
	// ErrReplaced is the failure of a DB whose file was deleted or replaced.
	ErrReplaced = protocol.ErrReplaced
	// ErrSchema is the conflict of a member whose schema version for a collection is not the stored one.
	ErrSchema = protocol.ErrSchema
	// ErrFenced is the conflict of a commit made in a term that has ended, and the
	// cause of a job's context when its role is lost.
	ErrFenced = protocol.ErrFenced
	// ErrLocked is the conflict of a TryLock whose lock is not free.
	ErrLocked = protocol.ErrLocked
	// ErrSQLWrites is the ErrInvalid of a statement that writes, where a read was
	// wanted. Commit it with the op [SQL].
	ErrSQLWrites = protocol.ErrSQLWrites
	// ErrSuperseded ends the stream of a remote query whose id was used again.
	ErrSuperseded = protocol.ErrSuperseded
)

// The conflicts of history, for errors.Is.
var (
	// ErrHistoryGone says that a part of the past is not kept: it was pruned or purged, or was never recorded.
	ErrHistoryGone = protocol.ErrHistoryGone
	// ErrIrreversible refuses the undo of a commit that ran SQL, changed a job or a collection's
	// metadata, or wrote to a collection that kept no history then or was migrated since.
	ErrIrreversible = protocol.ErrIrreversible
	// ErrUndoConflict refuses an undo that would overwrite a later change. It names the rows and fields.
	ErrUndoConflict = protocol.ErrUndoConflict
)

// The failures of a load or a remote query. Each is one or the other.
var (
	// ErrSource is a failure that the source did not mark [Retryable].
	ErrSource = protocol.ErrSource
	// ErrRetryable is a failure that may pass, so that asking again is worth while.
	ErrRetryable = protocol.ErrRetryable
)

// Finer causes of errors in sync, for errors.Is.
var (
	// ErrOutboxFull is the conflict of a write to a scope whose outbox is at its bound.
	ErrOutboxFull = protocol.ErrOutboxFull
	// ErrDiscarded is WaitConfirmed's conflict for a commit that left the outbox unconfirmed.
	ErrDiscarded = protocol.ErrDiscarded
)
