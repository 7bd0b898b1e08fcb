package adapter

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/hostd/hostd/internal/crash"
	"github.com/hostd/hostd/internal/protocol"
)

// LeaderRole is the role of the member that runs the hub.
const LeaderRole = "leader"

// Term is the latest election of a role. Its winner may be gone since.
type Term struct {
	Role string
	// Number is 0 for a role that was never won.
	Number int64
	// Member is empty if the term was raised only to end the one before, or is retired.
	Member string
	PID    int
	Won    time.Time
	// Strikes counts the recent holders that were deposed while only slow.
	Strikes int
}

func termOf(r Record) Term {
	return Term{r.Text(0), r.Int(1), r.Text(2), int(r.Int(3)), time.UnixMilli(r.Int(4)), int(r.Int(5))}
}

// Term returns a role's current term.
func (c *Conn) Term(role string) (Term, error) {
	r, err := c.QueryRow(`SELECT role, term, member, pid, won_ms, strikes FROM hostd_terms WHERE role = ?`, role)
	if r == nil {
		return Term{Role: role}, err
	}
	return termOf(r), nil
}

// Terms returns the current terms that have a member, and so may be held.
func (c *Conn) Terms(ctx context.Context) ([]Term, error) { return c.terms(ctx, `member != ''`) }

// TermsWithPrefix returns the current term of each role that was ever won, and whose name starts so.
func (c *Conn) TermsWithPrefix(ctx context.Context, prefix string) ([]Term, error) {
	return c.terms(ctx, `role >= ? AND role < ?`, prefix, prefix+"\xff")
}

func (c *Conn) terms(ctx context.Context, where string, args ...driver.Value) (terms []Term, err error) {
	err = c.QueryEach(ctx, `SELECT role, term, member, pid, won_ms, strikes FROM hostd_terms WHERE `+where+` ORDER BY role`, args, func(r Record) bool {
		terms = append(terms, termOf(r))
		return true
	})
	return terms, err
}

// RetireTerms takes the member off those of the terms that are still current.
// Their numbers stay, so fences see no change, and Terms no longer reads them.
func (tx *Tx) RetireTerms(terms []Term) error {
	for _, term := range terms {
		if err := tx.Do(`UPDATE hostd_terms SET member = '' WHERE role = ? AND term = ?`, term.Role, term.Number); err != nil {
			return err
		}
	}
	return tx.Script(context.Background(), `CREATE INDEX IF NOT EXISTS hostd_terms_unretired
		ON hostd_terms(role, term, member, pid, won_ms, strikes) WHERE member != ''`)
}

// RaiseTerm stores next if the role's term is still from, and reports whether it did.
func (tx *Tx) RaiseTerm(from int64, next Term) (bool, error) {
	current, err := tx.Term(next.Role)
	if err != nil || current.Number != from || next.Number <= from {
		return false, err
	}
	if next.Role == LeaderRole {
		tx.leaderTerm = next.Number
	}
	return true, tx.Do(`INSERT OR REPLACE INTO hostd_terms VALUES(?, ?, ?, ?, ?, ?)`,
		next.Role, next.Number, next.Member, int64(next.PID), time.Now().UnixMilli(), int64(next.Strikes))
}

// CheckFences refuses a write on the strength of a term that has ended. It is
// the one such check: requests, leaders and the writer's door all use it.
func (tx *Tx) CheckFences(fences ...protocol.Fence) error {
	if crash.Without(crash.TermCheck) {
		return nil
	}
	for _, fence := range fences {
		if job, isClaim := fence.Job(); isClaim {
			if _, err := tx.claimed(job, fence.Term); err != nil {
				return err
			}
			continue
		}
		current := tx.leaderTerm // each of a leader's jobs asks, so it is at hand
		if fence.Role != LeaderRole {
			term, err := tx.Term(fence.Role)
			if err != nil {
				return err
			}
			current = term.Number
		}
		if current != fence.Term {
			return protocol.Coded(protocol.Conflict, protocol.CodeFenced,
				"term %d of role %q has ended, and the role is now in term %d", fence.Term, fence.Role, current)
		}
	}
	return nil
}
