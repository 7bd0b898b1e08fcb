package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// passing are the SQLSTATEs, or their classes, that tell of the server or the session and not
// of what was sent, so that the same may succeed later. They are from PostgreSQL's appendix A.
var passing = []string{
	"08",    // connection exception
	"25",    // invalid transaction state: read-only, or timed out
	"26",    // invalid statement name, behind a pooler
	"28",    // invalid authorization
	"3D",    // invalid catalog name
	"40",    // transaction rollback: serialization failure, deadlock
	"53",    // insufficient resources: disk, memory, connections
	"55006", // object in use
	"55P03", // lock not available
	"57",    // operator intervention: cancelled, timed out, shutting down
	"58",    // system error
	"72",    // snapshot too old
	"F0",    // configuration file error
	"XX",    // internal error
}

// refuses reports whether an error from writing rows is a verdict on them, such as that of a constraint, a
// trigger or a policy. A trigger may raise any code, so all are that have no other meaning.
func refuses(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return false
	case hasState(err, "40002"): // transaction_integrity_constraint_violation
		return true
	case hasState(err, passing...):
		return false
	case hasState(err, "42", "3F"):
		// Outside the owner's own code, these are about hostd's tables: one is missing, or a privilege on it.
		const policyCheck = "ExecWithCheckOptions"
		return server.Where != "" || server.Routine == policyCheck
	}
	return true
}

// refusedWrite marks an error of which refuses is true.
type refusedWrite struct{ *pgconn.PgError }

func markRefusal(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && refuses(err) {
		return refusedWrite{server}
	}
	return err
}

func refused(err error) bool { return errors.As(err, new(refusedWrite)) }
