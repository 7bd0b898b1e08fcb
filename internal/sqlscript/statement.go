package sqlscript

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqltext"
)

// statement does what one statement of the script means, inside the one transaction.
func (r *run) statement(ctx context.Context, text string) error {
	pragma, hasArgument := sqltext.Pragma(text)
	switch verb := sqltext.Verb(text); {
	case verb == "VACUUM" || pragma == "wal_checkpoint":
		r.afterwards = append(r.afterwards, text)
		return nil
	case verb == "DETACH", hasArgument && (pragma == "synchronous" || pragma == "temp_store"):
		return nil // SQLite refuses these in a transaction, and they change no data
	}
	text, isUsers := r.redirect(text)
	if text == "" {
		return nil
	}
	s, err := r.conn.Prepare(text)
	if err != nil {
		return err
	}
	defer s.Release()
	switch action, savepoint := s.Savepoint(); {
	case s.Control() != "":
		return r.control(ctx, s.Control())
	case action == "BEGIN" && !r.open:
		if err := r.control(ctx, "BEGIN"); err != nil {
			return err
		}
		r.openedBy = savepoint
	case action == "RELEASE" && r.open && strings.EqualFold(savepoint, r.openedBy):
		return r.control(ctx, "COMMIT")
	case pragma == "foreign_keys" && hasArgument && !r.open:
		_, value := s.Pragma()
		return r.conn.EnforceForeignKeys(sqlite.IsOn(value))
	case !r.script.Writes() && !s.ReadOnly && s.Verb != "EXPLAIN":
		return protocol.Errorf(protocol.Invalid, "%.40q cannot be part of a script that only reads", text)
	}
	effect, err := r.execute(ctx, s)
	if changes, _ := effect.RowsAffected(); s.ChangesRows() && isUsers {
		r.changes += changes
	}
	return err
}

// redirect returns what to run for a statement of a dump that is about one of hostd's objects, or "".
func (r *run) redirect(text string) (instead string, isUsers bool) {
	if !r.script.dumpsHostd {
		return text, true
	}
	kind, name, rest := sqltext.Subject(text)
	switch temporary, isHostds := adapter.DumpedAs(name); {
	case !isHostds:
		return text, true
	case temporary != "" && kind == "TABLE":
		return "CREATE TEMP TABLE " + temporary + " " + rest, false
	case temporary != "" && kind == "INSERT":
		return "INSERT INTO temp." + temporary + " " + rest, false
	}
	return "", false
}

// control makes the script's transaction a savepoint.
func (r *run) control(ctx context.Context, verb string) error {
	switch {
	case verb == "BEGIN" && r.open:
		return protocol.Errorf(protocol.Invalid, "cannot start a transaction within a transaction")
	case verb != "BEGIN" && !r.open:
		return protocol.Errorf(protocol.Invalid, "cannot %s: no transaction is active", strings.ToLower(verb))
	}
	r.open, r.openedBy = verb == "BEGIN", ""
	return r.conn.Script(ctx, map[string]string{
		"BEGIN":    `SAVEPOINT hostd_script`,
		"COMMIT":   `RELEASE hostd_script`,
		"ROLLBACK": `ROLLBACK TO hostd_script; RELEASE hostd_script`,
	}[verb])
}

func (r *run) execute(ctx context.Context, s *adapter.Statement) (adapter.Effect, error) {
	n := min(s.Inputs(), len(r.args))
	args, err := s.Place(r.args[:n])
	if err != nil {
		return adapter.Effect{}, err
	}
	r.args = r.args[n:]
	return s.Run(ctx, args, func(rows adapter.Rows) error {
		columns := rows.AsStored()
		return rows.Each(func(values []driver.Value) error { return r.Row(columns, slices.Clone(values)) })
	})
}
