package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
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
	ctx := cmd.Context() // a long script takes as long as it takes
	script, err := consumeInput(ctx, name, hostd.ReadSQLScript)
	if err != nil {
		return err
	}
	defer script.Close()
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
		fmt.Fprintf(os.Stderr, "hostd: the dump has hostd's own tables: %s restored, with metadata and indexes; its log, receipts, settings and sync state are left out\n",
			term.Plural(result.Documents, "document"))
	}
	return a.showSQLReceipt(result.Receipt)
}
