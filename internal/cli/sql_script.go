package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqltext"
)

// sqlScript runs the script in a file, or on standard input for "-".
func (a *app) sqlScript(cmd *cobra.Command, name string, args []any, id string, live bool) error {
	if live {
		return invalid("--live takes one statement, as an argument")
	}
	if id != "" {
		if err := protocol.CheckText("id", id, protocol.MaxName); err != nil {
			return err
		}
	}
	script, err := consumeInput(cmd.Context(), name, hostd.ReadSQLScript)
	if err != nil {
		return err
	}
	defer script.Close()
	return a.runSQLScript(cmd, script, args, id)
}

// runAsScript runs a statement that can be no op, as VACUUM or a pragma that writes. It reports whether it was one.
func (a *app) runAsScript(cmd *cobra.Command, statement string, args []any, id string) (ran bool, err error) {
	verb := sqltext.Verb(statement)
	if verb != "VACUUM" && verb != "PRAGMA" {
		return false, nil
	}
	script, err := hostd.ReadSQLScript(strings.NewReader(statement))
	if err != nil {
		return true, err
	}
	defer script.Close()
	if verb == "PRAGMA" && !script.Writes() {
		return false, nil
	}
	return true, a.runSQLScript(cmd, script, args, id)
}

func (a *app) runSQLScript(cmd *cobra.Command, script *hostd.SQLScript, args []any, id string) error {
	ctx := cmd.Context() // a long script takes as long as it takes
	if script.Empty() {
		return nil
	}
	options := []hostd.Option{hostd.OneShot()}
	if !script.Writes() {
		options = append(options, hostd.MustExist())
	}
	db, err := a.open(cmd, options...)
	if err != nil {
		return err
	}
	var result hostd.SQLScriptResult
	err = a.showSQLRows(ctx, func(yield func(hostd.SQLRow, error) bool) {
		wanted := true
		var err error
		result, err = db.RunSQLScript(ctx, script, hostd.SQLScriptOptions{
			ID: id, Args: args, Wait: a.timeout,
			Row: func(row hostd.SQLRow) error {
				if wanted = yield(row, nil); !wanted {
					return context.Canceled
				}
				return nil
			},
		})
		if err != nil && wanted {
			yield(hostd.SQLRow{}, err)
		}
	})
	if result.Receipt.Version == 0 {
		if _, closedPipe := proc.BrokenPipe(err); closedPipe && script.Writes() { // that is otherwise a quiet end
			return errors.New("the output was closed before the script's end, so nothing was written")
		}
		return err
	}
	if a.committed(result.Receipt); err != nil {
		return err
	}
	if result.Restored {
		fmt.Fprintf(os.Stderr, "hostd: the dump has hostd's own tables: %s restored, with metadata and indexes; its log, history, receipts, settings and sync state are left out\n",
			term.Plural(result.Documents, "document"))
	}
	return a.showSQLReceipt(result.Receipt)
}
