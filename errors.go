package hostd

import "github.com/hostd/hostd/internal/protocol"

// Error is every error that hostd returns. Its fields are:
//
//	Kind    "failed", "invalid", "not_found", "conflict", "timeout" or "unknown_outcome"
//	Code    a finer cause, such as "version" or "fenced"; often empty
//	Message the cause and, where there is one, the remedy
//	ID      the commit's id, when the outcome is unknown
type Error = protocol.Error

func sentinel(kind protocol.Kind, code, message string) error {
	return &Error{Kind: kind, Code: code, Message: message}
}

// The kinds of error, for errors.Is. All but ErrUnknownOutcome mean that
// nothing was written.
var (
	ErrFailed         = sentinel(protocol.Failed, "", "failed")
	ErrInvalid        = sentinel(protocol.Invalid, "", "invalid")
	ErrNotFound       = sentinel(protocol.NotFound, "", "not found")
	ErrConflict       = sentinel(protocol.Conflict, "", "conflict")
	ErrTimeout        = sentinel(protocol.Timeout, "", "timeout")
	ErrUnknownOutcome = sentinel(protocol.UnknownOutcome, "", "outcome unknown")
)

// Finer causes, for errors.Is.
var (
	// ErrVersion is the conflict of an IfVersion that did not hold.
	ErrVersion = sentinel(protocol.Conflict, protocol.CodeVersion, "the row has another version")
	// ErrClosed is the failure of a call on a closed DB.
	ErrClosed = sentinel(protocol.Failed, protocol.CodeClosed, "the database is closed")
	// ErrReplaced is the failure of a DB whose file was deleted or replaced.
	ErrReplaced = sentinel(protocol.Failed, protocol.CodeReplaced, "the database was deleted or replaced")
)
