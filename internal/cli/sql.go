package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqltext"
)

func (a *app) sqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sql STATEMENT [ARG...]", Short: "Run one SQL statement on your own tables",
		Long: `Run one SQL statement. A read prints its rows; a write is committed like any
other, and prints its receipt. Each ARG is bound to a ?: as a number, null, true,
false, "text" or {"blob":"BASE64"} if it is that in JSON, and otherwise as text.`,
		Example: `  hostd sql 'insert into notes(body) values (?) returning id' 'buy milk'
  hostd sql --live 'select count(*) from notes'`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	live := cmd.Flags().Bool("live", false, "print the result again whenever it changes")
	id := cmd.Flags().String("id", "", "a write's id: the same statement under it applies only once")
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		statement, args := words[0], sqlArguments(words[1:])
		op := []hostd.Op{hostd.SQL(statement, args...)}
		if err := hostd.Validate(op, hostd.WithID(*id)); err != nil {
			return err
		}
		options := []hostd.Option{hostd.OneShot()}
		if *live || sqltext.Verb(statement) != "CREATE" { // nothing else makes sense of a new database
			options = append(options, hostd.MustExist())
		}
		db, err := a.open(cmd, options...)
		if err != nil {
			return err
		}
		if *live {
			return a.liveSQL(cmd.Context(), db, statement, args)
		}
		ctx, cancel := a.bounded(cmd.Context())
		defer cancel()
		readCtx := cmd.Context() // a long result may be read slowly
		if cmd.Flags().Changed("timeout") {
			readCtx = ctx
		}
		if err := a.readSQL(readCtx, db, statement, args); !commitInstead(err, statement, *id) {
			return err
		}
		receipt, err := db.Commit(ctx, op, hostd.WithID(*id))
		if err != nil {
			return err
		}
		a.committed(receipt)
		return a.showSQLReceipt(receipt)
	}
	return cmd
}

// commitInstead reports whether a statement that failed as a read is a write.
// A repeated one, such as CREATE TABLE, may no longer compile, but has its receipt.
func commitInstead(err error, statement, id string) bool {
	return errors.Is(err, hostd.ErrSQLWrites) || id != "" && errors.Is(err, hostd.ErrInvalid) && sqltext.Verb(statement) != "SELECT"
}

func sqlArguments(words []string) []any {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
		if value, err := protocol.CheckValue([]byte(word)); err == nil && strings.TrimSpace(word) == word {
			if _, err := protocol.SQLValue(value); err == nil {
				args[i] = value
			}
		}
	}
	return args
}

func (a *app) readSQL(ctx context.Context, db *hostd.DB, statement string, args []any) error {
	const page = 1000 // rows in a table before it is printed
	var rows []hostd.SQLRow
	showPage := func() (err error) {
		if len(rows) > 0 {
			err = a.out.Table(rows[0].Columns, sqlCells(rows))
		}
		rows = rows[:0]
		return err
	}
	for row, err := range db.QuerySQL(ctx, statement, args...) {
		if err == nil && !a.out.Tables() {
			err = a.out.JSON(row)
		} else if err == nil {
			if rows = append(rows, row); len(rows) == page {
				err = showPage()
			}
		}
		if err != nil {
			return err
		}
	}
	return showPage()
}

func sqlCells(rows []hostd.SQLRow) [][]string {
	cells := make([][]string, len(rows))
	for i, row := range rows {
		for _, value := range row.Values {
			var cell string
			switch v := value.(type) {
			case nil:
				cell = "NULL"
			case string:
				cell = v
			case []byte:
				cell = fmt.Sprintf("x'%.200x'", v)
			default:
				cell = string(protocol.AppendSQLValue(nil, v))
			}
			cells[i] = append(cells[i], cell)
		}
	}
	return cells
}

func (a *app) showSQLReceipt(receipt hostd.Receipt) error {
	if !a.out.Tables() {
		return a.out.JSON(receipt)
	}
	var result struct {
		Changes int64
		Rows    []json.RawMessage
	}
	if err := json.Unmarshal(receipt.Results[0], &result); err != nil {
		return err
	}
	for _, row := range result.Rows {
		_, _ = fmt.Fprintln(a.out, term.Escape(string(row))) // the table below has the error
	}
	receipt.Results = []json.RawMessage{fmt.Appendf(nil, "%d changed", result.Changes)}
	return a.showReceipt(receipt)
}

func (a *app) liveSQL(ctx context.Context, db *hostd.DB, statement string, args []any) error {
	for result, err := range db.LiveSQL(ctx, statement, args...) {
		if err == nil && a.out.Tables() {
			title := fmt.Sprintf("version %d, %s", result.Version, term.Plural(len(result.Rows), "row"))
			err = a.out.Redraw(append([]string{title}, a.out.TableLines(result.Columns, sqlCells(result.Rows))...))
		} else if err == nil {
			err = cmp.Or(a.out.JSON(result), a.out.Flush())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
