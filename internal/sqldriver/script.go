package sqldriver

import (
	"context"

	"github.com/hostd/hostd/internal/member"
)

// script is one Exec or Query, of any number of statements.
type script struct {
	conn *conn
	// ctx is the caller's, but also ends when the member closes. done releases it.
	ctx  context.Context
	done func()
}

func (c *conn) startScript(ctx context.Context) script {
	ctx, done := c.member.Interruptible(ctx)
	return script{conn: c, ctx: ctx, done: done}
}

// check returns the error for the caller. If there is one, it rolls back a
// transaction that the script began: its COMMIT will never run, and the pool
// would hand the connection on, to writes that are acknowledged and then lost.
// One that was begun earlier has an owner, who ends it.
func (s script) check(err error) error {
	if err == nil {
		return nil
	}
	if s.conn.beganWith == s.ctx {
		s.conn.abandon()
	}
	return member.WhyInterrupted(s.ctx, err)
}
