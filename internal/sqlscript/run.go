package sqlscript

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
)

// Options are those of one run.
type Options struct {
	// ID, if set, has the same script apply only once.
	ID string
	// Args are taken by the statements in turn, in the JSON form of an sql op's.
	Args []json.RawMessage
	// Wait bounds each wait for other processes.
	Wait time.Duration
	// Row is passed the rows that statements return, and may keep them. Its error ends the run.
	Row func(columns []string, values []driver.Value) error
}

// Result is what a run has done, even if it then failed.
type Result struct {
	// Receipt has no Version unless the script was committed.
	Receipt protocol.Receipt
	// Restored says that the script was a dump with hostd's tables, of which Documents were added.
	Restored  bool
	Documents int64
}

// Run runs the script. If any statement fails, nothing is written. What SQLite allows
// in no transaction, such as VACUUM, runs after the commit.
func (s *Script) Run(ctx context.Context, m *member.Member, options Options) (Result, error) {
	if options.ID != "" {
		if err := protocol.CheckText("id", options.ID, protocol.MaxName); err != nil {
			return Result{}, err
		}
	}
	if s.Writes() && m.ReadOnly() {
		return Result{}, protocol.Errorf(protocol.Invalid, "the script writes, and the database is open read-only")
	}
	ctx, done := m.Interruptible(ctx)
	defer done()
	r := &run{Options: options, script: s, member: m}
	for _, encoded := range options.Args {
		arg, err := protocol.SQLArg(encoded)
		if err != nil {
			return Result{}, err
		} else if arg.Name != "" {
			return Result{}, protocol.Errorf(protocol.Invalid, "a script takes its arguments in order, not by name")
		}
		r.args = append(r.args, arg)
	}
	err := r.connect(ctx)
	if err != nil {
		return Result{}, err
	}
	defer r.conn.Close()
	if s.Writes() {
		err = r.commit(ctx)
	} else {
		err = r.read(ctx)
	}
	for i := 0; i < len(r.afterwards) && err == nil; i++ {
		err = r.maintain(ctx, r.afterwards[i])
	}
	return r.result, member.WhyInterrupted(ctx, err)
}

type run struct {
	Options
	script *Script
	member *member.Member
	conn   *adapter.Conn
	result Result

	// args are those that are left.
	args    []driver.NamedValue
	changes int64
	// open says that the script is in a transaction of its own, and openedBy which savepoint began that, if one did.
	open       bool
	openedBy   string
	afterwards []string
}

func (r *run) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	r.conn, err = r.member.ConnectSQL(ctx, adapter.SQLUse{DSN: &sqlite.DSN{}})
	return err
}

func (r *run) read(ctx context.Context) error {
	return r.member.WhileBusy(ctx, func() error {
		return r.conn.Snapshot(func(*adapter.Conn, int64) error { return r.statements(ctx) })
	})
}

func (r *run) commit(ctx context.Context) error {
	request := &protocol.Request{ID: r.ID, Chosen: r.ID != ""}
	if !request.Chosen {
		request.ID = "sql-" + strings.ToLower(rand.Text()[:16])
	}
	request.Hash = protocol.Hash([]protocol.Op{{Kind: protocol.OpSQL, SQL: hex.EncodeToString(r.script.sum.Sum(nil)), Args: r.Args}})
	waiting, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	tx, err := r.member.SQLWriter().Begin(waiting, r.conn)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var outcome protocol.Outcome
	err = tx.Do(func(tx *adapter.Tx) (err error) {
		outcome, err = tx.ApplyScript(request, func() (string, error) { return r.write(ctx, tx) })
		return err
	})
	if err == nil {
		err = tx.Commit()
	}
	if err != nil {
		return r.conn.Explain(err)
	}
	r.result.Receipt, err = outcome.Receipt(request.ID)
	return err
}

func (r *run) write(ctx context.Context, tx *adapter.Tx) (results string, err error) {
	if err = r.statements(ctx); err == nil && r.conn.RefusesWrites() { // the log is yet to be written
		err = r.conn.Script(ctx, `PRAGMA query_only = OFF`)
	}
	if err == nil && r.script.dumpsHostd {
		r.result.Restored = true
		r.result.Documents, err = tx.RestoreDump(ctx)
	}
	return fmt.Sprintf(`[{"changes":%d}]`, r.changes), err
}

func (r *run) statements(ctx context.Context) error {
	err := r.script.each(func(statement string) error {
		if err := cmp.Or(ctx.Err(), r.statement(ctx, statement)); err != nil {
			return r.conn.Explain(adapter.UserError(err))
		}
		return nil
	})
	switch {
	case err != nil:
		return protocol.AsError(err)
	case r.open:
		return protocol.Errorf(protocol.Invalid, "the script ends inside a transaction that it began, so nothing was written: is it cut short, or a COMMIT missing?")
	case len(r.args) > 0:
		return protocol.Errorf(protocol.Invalid, "the script takes %d arguments, and got %d", len(r.Args)-len(r.args), len(r.Args))
	}
	return nil
}

func (r *run) maintain(ctx context.Context, statement string) error {
	waiting, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	return r.member.SQLWriter().Maintain(waiting, func() error {
		s, err := r.conn.Prepare(statement)
		if err == nil {
			defer s.Release()
			_, err = r.execute(ctx, s)
		}
		return adapter.UserError(err)
	})
}
