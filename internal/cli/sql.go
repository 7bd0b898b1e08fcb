package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/sqltext"
)

func (a *app) sqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sql STATEMENT|- [ARG...]", Short: "Run SQL on your own tables",
		Long: `Run one SQL statement, or a script from standard input (-) or --file. A read
prints its rows; a write is committed like any other, and prints its receipt.
A script is one commit, and can be the output of sqlite3's .dump.

Arguments are bound to each ? in the order given. --arg is always text, and
--argjson a number, null, true, false, "text" or {"blob":"BASE64"}. A plain ARG
is one of those if it is that in JSON, and otherwise text.`,
		Example: `  hostd sql 'insert into notes(body) values (?) returning id' --arg "$body"
  hostd sql --live 'select count(*) from notes'
  sqlite3 old.db .dump | hostd sql -`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	live := cmd.Flags().Bool("live", false, "print the result again whenever it changes")
	id := cmd.Flags().String("id", "", "a write's id: the same statement under it applies only once")
	file := cmd.Flags().String("file", "", "run the script at this `path`")
	cmd.Flags().Int64("if-changes", 0, "fail unless the statement changes this many `rows`")
	flagged := addSQLArgFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, words []string) error {
		if cmd.Flags().Changed("file") {
			return nil
		}
		return cobra.MinimumNArgs(1)(cmd, words)
	}
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		source, fromFile := *file, cmd.Flags().Changed("file")
		if cmd.Flags().Changed("if-changes") && (fromFile || words[0] == "-" || *live) {
			return invalid("--if-changes is for one statement that writes")
		}
		if fromFile {
			return a.sqlScript(cmd, source, flagged.merge(words, 0), *id, *live)
		} else if words[0] == "-" {
			return a.sqlScript(cmd, "-", flagged.merge(words, 1), *id, *live)
		}
		return a.sqlStatement(cmd, words[0], flagged.merge(words, 1), *id, *live)
	}
	return cmd
}

func (a *app) sqlStatement(cmd *cobra.Command, statement string, args []any, id string, live bool) error {
	op := []hostd.Op{hostd.SQL(statement, args...)}
	if cmd.Flags().Changed("if-changes") {
		changes, _ := cmd.Flags().GetInt64("if-changes")
		op[0].IfChanges = &changes
	}
	if err := hostd.Validate(op, hostd.WithID(id)); err != nil {
		return err
	}
	statements := sqltext.Split(statement)
	if len(statements) > 1 {
		return invalid("the SQL holds %d statements, and must hold one: run a script with `hostd sql -` or --file", len(statements))
	} else if len(statements) == 0 && len(args) == 0 && !live && strings.TrimSpace(statement) != "" {
		return nil // only a comment
	}
	if !live && op[0].IfChanges == nil {
		if ran, err := a.runAsScript(cmd, statement, args, id); ran {
			return err
		}
	}
	options := []hostd.Option{hostd.OneShot()}
	if live || len(statements) == 0 || !slices.Contains([]string{"CREATE", "DROP", "ALTER"}, sqltext.Verb(statements[0])) {
		options = append(options, hostd.MustExist()) // only DDL makes sense of a new database
	}
	if live {
		options = append(options, hostd.DeletingExpired())
	}
	db, err := a.open(cmd, options...)
	if err != nil {
		return err
	}
	if live {
		return a.liveSQL(cmd.Context(), db, statement, args)
	}
	ctx, cancel := a.bounded(cmd.Context())
	defer cancel()
	readCtx := cmd.Context() // a long result may be read slowly
	if cmd.Flags().Changed("timeout") {
		readCtx = ctx
	}
	if op[0].IfChanges == nil {
		if err := a.showSQLRows(readCtx, db.QuerySQL(readCtx, statement, args...)); !commitInstead(err, statement, id) {
			return err
		}
	}
	receipt, err := db.Commit(ctx, op, hostd.WithID(id))
	if err != nil {
		return err
	}
	a.committed(receipt)
	return a.showSQLReceipt(receipt)
}

// commitInstead reports whether a statement that failed as a read is a write.
// A repeated one, such as CREATE TABLE, may no longer compile, but has its receipt.
func commitInstead(err error, statement, id string) bool {
	return errors.Is(err, hostd.ErrSQLWrites) || id != "" && errors.Is(err, hostd.ErrInvalid) && sqltext.Verb(statement) != "SELECT"
}
