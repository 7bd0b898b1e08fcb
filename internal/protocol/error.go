package protocol

import (
	"context"
	"errors"
	"fmt"

	"github.com/hostd/hostd/adapter/model"
)

// Every kind but UnknownOutcome means that nothing was written.
const (
	Failed         Kind = "failed"
	Invalid        Kind = "invalid"
	NotFound       Kind = "not_found"
	Conflict       Kind = "conflict"
	Timeout        Kind = "timeout"
	UnknownOutcome Kind = "unknown_outcome"
)

// Codes name the causes, within a kind, that programs act on.
const (
	CodeVersion  = "version"   // Conflict: ifVersion did not match
	CodeExists   = "exists"    // Conflict: insert found the key
	CodeMissing  = "missing"   // Conflict: ifExists found no row
	CodeChanges  = "changes"   // Conflict: ifChanges did not match
	CodeUnique   = "unique"    // Conflict: a unique index or another constraint
	CodeIDReused = "id_reused" // Conflict: the id belongs to other ops
	CodeFenced   = "fenced"    // Conflict: the role's term has ended
	CodeLocked   = "locked"    // Conflict: a named lock is not free
	CodeSchema   = "schema"    // Conflict: the collection has another schema version
	CodeClosed   = "closed"    // Failed: the member was closed
	CodeReplaced = "replaced"  // Failed: the file was deleted or replaced
	CodeNoBus    = "no_bus"    // Failed: the member cannot use sockets

	CodeHistoryGone  = "history_gone"  // Conflict: that part of the past is not kept
	CodeIrreversible = "irreversible"  // Conflict: the commit is of a kind that cannot be undone
	CodeUndoConflict = "undo_conflict" // Conflict: what an undo would restore has changed since

	CodeSource     = "source"     // Failed: a source could not meet a demand
	CodeRetryable  = "retryable"  // Failed: the same, but it may pass
	CodeSuperseded = "superseded" // Conflict: a remote query's id was used again
	CodeSQLWrites  = "sql_writes" // Invalid: a statement writes where a read was wanted
)

// Errorf formats like fmt.Errorf, %w included.
func Errorf(kind Kind, format string, args ...any) *Error {
	return Coded(kind, "", format, args...)
}

// Coded is Errorf with a code.
func Coded(kind Kind, code, format string, args ...any) *Error {
	return model.NewError(kind, code, fmt.Errorf(format, args...))
}

// Unknown reports that the request id may or may not have been committed.
func Unknown(id string, why error) *Error {
	err := Errorf(UnknownOutcome, "outcome unknown: %w; send the same ops again with id %s to settle it", why, id)
	err.ID = id
	return err
}

// Closed is the error of a call on a closed member.
func Closed() *Error { return Coded(Failed, CodeClosed, "the database is closed") }

// AsError gives any error a kind. It keeps the text of outer wrappers.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		if inner.Message == err.Error() {
			return inner
		}
		outer := model.NewError(inner.Kind, inner.Code, err)
		outer.ID = inner.ID
		return outer
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Errorf(Timeout, "%w", err)
	}
	return Errorf(Failed, "%w", err)
}

// Typed is AsError for a function that returns error: nil stays nil.
func Typed(err error) error {
	if err == nil {
		return nil
	}
	return AsError(err)
}

// EndOf is the error of a stream whose context has ended: hostd's own cause, if it gave one.
func EndOf(ctx context.Context) error {
	if cause, ok := context.Cause(ctx).(*Error); ok { //nolint:errorlint // a caller's cause may wrap anything
		return cause
	}
	return AsError(ctx.Err())
}
