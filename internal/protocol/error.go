package protocol

import (
	"context"
	"errors"
	"fmt"
)

// Kind says what a caller can conclude from an error.
type Kind string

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
	CodeUnique   = "unique"    // Conflict: a unique index or another constraint
	CodeIDReused = "id_reused" // Conflict: the id belongs to other ops
	CodeFenced   = "fenced"    // Conflict: the role's term has ended
	CodeSchema   = "schema"    // Conflict: the collection has another schema version
	CodeClosed   = "closed"    // Failed: the member was closed
	CodeReplaced = "replaced"  // Failed: the file was deleted or replaced
	CodeNoBus    = "no_bus"    // Failed: the member cannot use sockets

	CodeSource     = "source"     // Failed: a source could not meet a demand
	CodeRetryable  = "retryable"  // Failed: the same, but it may pass
	CodeSuperseded = "superseded" // Conflict: a remote query's id was used again
	CodeSQLWrites  = "sql_writes" // Invalid: a statement writes where a read was wanted
)

// Error is every error that hostd reports. Its exported fields survive the
// bus, so they are the same whichever member committed.
type Error struct {
	Kind    Kind   `json:"kind" msgpack:"kind"`
	Code    string `json:"code,omitempty" msgpack:"code,omitempty"`
	Message string `json:"message" msgpack:"message"`
	// ID is the request's id when the outcome is unknown.
	ID string `json:"id,omitempty" msgpack:"id,omitempty"`

	cause error
}

// Errorf formats like fmt.Errorf, %w included.
func Errorf(kind Kind, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Kind: kind, Message: err.Error(), cause: err}
}

// Coded is Errorf with a code.
func Coded(kind Kind, code, format string, args ...any) *Error {
	err := Errorf(kind, format, args...)
	err.Code = code
	return err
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
		return &Error{Kind: inner.Kind, Code: inner.Code, ID: inner.ID, Message: err.Error(), cause: err}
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

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause, less any hostd error in it: an error has one kind.
func (e *Error) Unwrap() error {
	cause := e.cause
	for {
		inner, ok := errors.AsType[*Error](cause)
		if !ok || inner.Kind == e.Kind {
			return cause
		}
		cause = inner.cause
	}
}

// Is matches an Error of the same kind, and of the same code if it has one.
// A timeout also matches context.DeadlineExceeded.
func (e *Error) Is(target error) bool {
	if t, ok := errors.AsType[*Error](target); ok {
		return t.Kind == e.Kind && (t.Code == "" || t.Code == e.Code)
	}
	return e.Kind == Timeout && errors.Is(target, context.DeadlineExceeded)
}
