package protocol

// The targets for errors.Is, which package hostd exports and documents.
var (
	ErrConflict       = sentinel(Conflict, "", "conflict")
	ErrFailed         = sentinel(Failed, "", "failed")
	ErrInvalid        = sentinel(Invalid, "", "invalid")
	ErrNotFound       = sentinel(NotFound, "", "not found")
	ErrTimeout        = sentinel(Timeout, "", "timeout")
	ErrUnknownOutcome = sentinel(UnknownOutcome, "", "outcome unknown")
	ErrClosed         = sentinel(Failed, CodeClosed, "the database is closed")
	ErrDiscarded      = sentinel(Conflict, CodeDiscarded, "the commit was discarded")
	ErrExists         = sentinel(Conflict, CodeExists, "the row exists")
	ErrFenced         = sentinel(Conflict, CodeFenced, "the role's term has ended")
	ErrHistoryGone    = sentinel(Conflict, CodeHistoryGone, "that part of the past is not kept")
	ErrIrreversible   = sentinel(Conflict, CodeIrreversible, "the commit cannot be undone")
	ErrLocked         = sentinel(Conflict, CodeLocked, "the lock is held")
	ErrOutboxFull     = sentinel(Conflict, CodeOutboxFull, "the outbox is full")
	ErrReplaced       = sentinel(Failed, CodeReplaced, "the database was deleted or replaced")
	ErrRetryable      = sentinel(Failed, CodeRetryable, "the source failed for now")
	ErrSQLWrites      = sentinel(Invalid, CodeSQLWrites, "the statement writes")
	ErrSchema         = sentinel(Conflict, CodeSchema, "the collection has another schema version")
	ErrSource         = sentinel(Failed, CodeSource, "the source failed")
	ErrSuperseded     = sentinel(Conflict, CodeSuperseded, "another remote query has taken this one's id")
	ErrUndoConflict   = sentinel(Conflict, CodeUndoConflict, "what the undo would restore has changed since")
	ErrUnique         = sentinel(Conflict, CodeUnique, "a constraint refuses the write")
	ErrVersion        = sentinel(Conflict, CodeVersion, "the row has another version")
)

func sentinel(kind Kind, code, message string) error {
	return &Error{Kind: kind, Code: code, Message: message}
}
