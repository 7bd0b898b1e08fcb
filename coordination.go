package hostd

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/hostd/hostd/internal/coord"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/lockmgr"
)

// Lead offers to run a job. Of all the members that offer it under one role,
// one runs it, and the others wait. The role passes on at once when its holder
// returns, closes or dies, and after 10 s if it is frozen.
//
// All writes made with job's context are fenced, those of [DB.SQL] too: they fail
// with ErrFenced once another member has won the role. Effects outside the
// database cannot be.
//
// If the role is lost, job's context ends, and Lead offers job again when it
// has returned. Otherwise Lead returns what job does. While it waits for the
// role it ends only with ctx or Close, or with ErrFenced if ctx is that of a job
// that has lost its own role.
func (db *DB) Lead(ctx context.Context, role string, job func(ctx context.Context, term int64) error) error {
	return db.LeadWith(ctx, role, LeadOptions{}, job)
}

// LeadOptions change how [DB.LeadWith] stands for a role.
type LeadOptions struct {
	// Try makes it ErrLocked if another member holds the role.
	Try bool
	// Every has the job run once in each period, across all processes and their
	// restarts, until it fails. With Try it is run if it is due, and no more.
	Every time.Duration
}

// LeadWith is Lead with options.
func (db *DB) LeadWith(ctx context.Context, role string, options LeadOptions, job func(ctx context.Context, term int64) error) error {
	if err := protocol.CheckText("role", role, protocol.MaxName); err != nil {
		return err
	} else if options.Every != 0 && options.Every < time.Millisecond {
		return protocol.Errorf(protocol.Invalid, "a period is 1 ms or more, not %v", options.Every)
	}
	db.locks.SweepRoles(ctx)
	if options.Every > 0 {
		job = coord.Every(db.member, role, options.Every, options.Try, job)
	}
	if options.Try {
		return db.member.TryLead(ctx, role, job)
	}
	return db.member.Lead(ctx, member.JobRole, role, job)
}

// WithFence fences the commits that are made with the returned context to the
// database at path, as [DB.Lead] does. It is for a process that works for the
// holder of a role, and was told the term.
func WithFence(ctx context.Context, path, role string, term int64) context.Context {
	return member.WithJobFence(ctx, path, role, term)
}

// LockMode says whom a lock keeps out.
type LockMode = lockmgr.Mode

const (
	// Exclusive keeps everyone else out.
	Exclusive = lockmgr.Exclusive
	// Shared keeps out only those who ask for Exclusive.
	Shared = lockmgr.Shared
)

// Lock is a held lock. It is released by Unlock, by [DB.Close] and by the end
// of its process, and never taken away: a stopped process keeps it.
type Lock struct{ held *coord.Lock }

func lockOf(held *coord.Lock, err error) (*Lock, error) {
	if err != nil {
		return nil, err
	}
	return &Lock{held}, nil
}

// Lock waits for a named lock, until ctx ends or for 30 s if it has no
// deadline. Locks are not reentrant, and do not fence commits.
func (db *DB) Lock(ctx context.Context, name string, mode LockMode) (*Lock, error) {
	return lockOf(db.locks.Lock(ctx, name, mode))
}

// TryLock takes a named lock if it is free, and otherwise returns ErrLocked.
func (db *DB) TryLock(name string, mode LockMode) (*Lock, error) {
	return lockOf(db.locks.TryLock(name, mode))
}

// Unlock releases the lock. Calling it again does nothing.
func (l *Lock) Unlock() error { return l.held.Unlock() }

// Lost reports whether the lock no longer keeps anyone out: it was released,
// or the runtime directory was deleted.
func (l *Lock) Lost() bool { return l.held.Lost() }

// Message is what a listener hears.
type Message struct {
	Channel string `json:"channel"`
	// From is the id of the member that published it.
	From  string          `json:"from"`
	Value json.RawMessage `json:"value"`
}

// Publish sends a JSON value of up to 1 MiB to the other members that listen
// on a channel. Nothing is stored, and it is no error if nobody listens. After
// a timeout or a cancellation the message may still arrive.
func (db *DB) Publish(ctx context.Context, channel string, value any) error {
	return db.channels.Publish(ctx, channel, value)
}

// Listen streams what other members publish on a channel once it has returned,
// each sender's messages in order, also across a failover. The stream can be
// read once. It ends with an error when ctx ends, the DB is closed, or 8 MiB of
// messages are unread.
//
// A member opened ReadOnly or OneShot hears nothing while no other leads.
func (db *DB) Listen(ctx context.Context, channel string) (iter.Seq2[Message, error], error) {
	messages, err := db.channels.Listen(ctx, channel)
	if err != nil {
		return nil, err
	}
	return convert(messages, func(m coord.Message) Message { return Message(m) }), nil
}

// PresenceKind is the type of PresenceEvent.Kind.
type PresenceKind string

// The kinds of event.
const (
	MemberJoined  PresenceKind = "joined"
	MemberLeft    PresenceKind = "left"
	LeaderChanged PresenceKind = "leader"
)

// PresenceEvent is a change in who is on the bus.
type PresenceEvent struct {
	Kind PresenceKind `json:"event"`
	// Member is the one that joined or left.
	Member *Member `json:"member,omitempty"`
	// Leader is the new leader, or nil when none is left.
	Leader *LeaderInfo `json:"leader,omitempty"`
}

// Presence streams a MemberJoined for each member on the bus, this one too,
// then a LeaderChanged, and from then on the changes. A member that rejoins
// after a failover has not left. The last pair has the error that ended it.
func (db *DB) Presence(ctx context.Context) iter.Seq2[PresenceEvent, error] {
	return convert(coord.Presence(ctx, db.member), func(e coord.Event) PresenceEvent {
		return PresenceEvent{PresenceKind(e.Kind), (*Member)(e.Member), (*LeaderInfo)(e.Leader)}
	})
}
