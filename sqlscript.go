package hostd

import (
	"cmp"
	"context"
	"database/sql/driver"
	"io"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlscript"
	"github.com/hostd/hostd/internal/wait"
)

// SQLScript is a script such as the sqlite3 shell runs, or the output of its .dump.
// It is kept in a temporary file, so that it may be of any length, until Close.
type SQLScript struct{ script *sqlscript.Script }

// ReadSQLScript reads a script in UTF-8 to its end, so that no lock waits on the reader.
func ReadSQLScript(r io.Reader) (*SQLScript, error) {
	script, err := sqlscript.Read(r)
	if err != nil {
		return nil, err
	}
	return &SQLScript{script}, nil
}

// Empty reports whether the script has no statement.
func (s *SQLScript) Empty() bool { return s.script.Empty() }

// Writes reports whether running the script makes a commit.
func (s *SQLScript) Writes() bool { return s.script.Writes() }

// Close deletes the temporary file.
func (s *SQLScript) Close() { s.script.Close() }

// SQLScriptOptions are those of one run. Each may be left out.
type SQLScriptOptions struct {
	// ID has the same script apply only once, as with [WithID].
	ID string
	// Args are taken by the statements in turn.
	Args []any
	// Wait bounds each wait for other processes, and is 30 s by default. The context bounds the whole run.
	Wait time.Duration
	// Row is passed the rows that statements return. Its error ends the run.
	Row func(SQLRow) error
}

// SQLScriptResult is what a run has done, even if it then failed.
type SQLScriptResult struct {
	// Receipt has no Version unless the script was committed.
	Receipt Receipt
	// Restored says that the script was a dump with hostd's tables, of which Documents were added.
	Restored  bool
	Documents int64
}

// RunSQLScript runs a script as one commit, in this process: if a statement fails,
// nothing is written. Foreign keys are off unless the script turns them on. What
// SQLite allows in no transaction, such as VACUUM, runs after the commit.
func (db *DB) RunSQLScript(ctx context.Context, script *SQLScript, options SQLScriptOptions) (SQLScriptResult, error) {
	args, err := protocol.SQLArgs(options.Args)
	if err != nil {
		return SQLScriptResult{}, err
	}
	result, err := script.script.Run(ctx, db.member, sqlscript.Options{
		ID: options.ID, Args: args, Wait: cmp.Or(options.Wait, wait.DefaultTimeout),
		Row: func(columns []string, values []driver.Value) error {
			if options.Row == nil {
				return nil
			}
			return options.Row(SQLRow{columns, values})
		},
	})
	return SQLScriptResult(result), err
}
