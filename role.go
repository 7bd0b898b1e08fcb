package hostd

import (
	"context"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/writer"
)

// ErrFenced is the conflict of a commit made in a term that has ended, and the
// cause of a job's context when its role is lost.
var ErrFenced = sentinel(protocol.Conflict, protocol.CodeFenced, "the role's term has ended")

// A role is stored under its kind, a colon and its name, so that none can be
// taken for another or for the leadership.
const jobRole = "job:"

// Lead offers to run a job. Of all the members that offer it under one role,
// one runs it, and the others wait. The role passes on at once when its holder
// returns, closes or dies, and after 10 s if it is frozen.
//
// Commits made with job's context are fenced: they fail with ErrFenced once
// another member has won the role. Effects outside the database cannot be.
//
// If the role is lost, job's context ends, and Lead offers job again when it
// has returned. Otherwise Lead returns what job does. While it waits for the
// role it ends only with ctx or Close.
func (db *DB) Lead(ctx context.Context, role string, job func(ctx context.Context, term int64) error) error {
	if err := protocol.CheckText("role", role, protocol.MaxName); err != nil {
		return err
	}
	return db.hold(ctx, jobRole+role, job)
}

// hold is Lead for a role of any kind, by its stored name.
func (db *DB) hold(ctx context.Context, role string, job func(ctx context.Context, term int64) error) error {
	return db.member.Hold(ctx, role, func(ctx context.Context, term int64) error {
		return job(writer.WithFence(ctx, db.Path(), protocol.Fence{Role: role, Term: term}), term)
	})
}

// WithFence fences the commits that are made with the returned context to the
// database at path, as [DB.Lead] does. It is for a process that works for the
// holder of a role, and was told the term.
func WithFence(ctx context.Context, path, role string, term int64) context.Context {
	if resolved, err := adapter.Resolve(path); err == nil { // else no DB can have it open
		path = resolved
	}
	return writer.WithFence(ctx, path, protocol.Fence{Role: jobRole + role, Term: term})
}
