package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/rpc"
)

func (a *app) indexCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "index add|list|drop", Short: "Add, list and drop indexes",
		Example: "  hostd index add users age\n  hostd index list\n  hostd index drop users age", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return invalid("say what to do: hostd index add, list or drop")
		},
	}
	cmd.AddCommand(a.indexAddCommand(), a.indexListCommand(), a.indexDropCommand())
	return cmd
}

// definitionFlags completes a command whose arguments and flags define an index.
func (a *app) definitionFlags(cmd *cobra.Command, do func(collection string, index hostd.Index) error) *cobra.Command {
	where := cmd.Flags().String("where", "", "the index holds only the rows that match this `filter`")
	unique := cmd.Flags().Bool("unique", false, "no two rows may be equal in all the fields")
	cmd.Args, cmd.ValidArgsFunction = cobra.MinimumNArgs(2), a.completeCollection
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *where == "" && cmd.Flags().Changed("where") {
			return invalid("--where is empty")
		}
		// So that both `a b` and `a, b desc` need no quotes.
		fields := args[1]
		for _, word := range args[2:] {
			isModifier := slices.Contains([]string{"asc", "desc", "nulls"}, strings.ToLower(strings.TrimSuffix(word, ",")))
			if !isModifier && !strings.HasSuffix(fields, ",") && !strings.HasSuffix(strings.ToLower(fields), " nulls") {
				fields += ","
			}
			fields += " " + word
		}
		index := hostd.Index{Fields: fields, Where: *where, Unique: *unique}
		if err := hostd.Validate([]hostd.Op{hostd.AddIndex(args[0], index)}); err != nil {
			return err
		}
		return do(args[0], index)
	}
	return cmd
}

func (a *app) indexAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add COLLECTION FIELD...", Short: "Build an index, unless it exists",
		Long: `Build an index, unless it exists. It serves equality on its first fields, a range on
the next, and an order on the rest, as declared or with every direction reversed.

A field can be an expression, or have a collation. each(FIELD) serves 'x' in FIELD, and
words(FIELD) serves matches. Others go on writing meanwhile, unless the index is unique.`,
		Example: "  hostd index add users email --unique\n  hostd index add cities country 'population desc'\n  hostd index add todos due --where 'not done'\n" +
			"  hostd index add tasks 'each(labels)'\n  hostd index add people \"name collate 'sv'\"",
	}
	return a.definitionFlags(cmd, func(collection string, index hostd.Index) error {
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			added, err := a.addIndex(ctx, cmd, rawRows(db, collection), index)
			if err != nil {
				return err
			}
			verb := "already has"
			if added {
				verb = "now has"
			}
			fmt.Fprintln(os.Stderr, term.Escape(fmt.Sprintf("%s %s the index %s", collection, verb, indexSummary(index))))
			if a.out.Tables() {
				return nil
			}
			return a.out.JSON(rpc.IndexAdded{Added: added})
		}, hostd.OneShot())
	})
}

// addIndex takes as long as the rows do, unless --timeout was given. Each wait for another process is bounded all the same.
func (a *app) addIndex(ctx context.Context, cmd *cobra.Command, c *rawCollection, index hostd.Index) (added bool, err error) {
	if !cmd.Flags().Changed("timeout") {
		ctx = cmd.Context()
	}
	if added, err = c.AddIndex(ctx, index); !added {
		return false, err
	}
	a.written = "the index was added, and the same command finishes building it"
	if _, err = c.AddIndex(ctx, index); err == nil { // the first call does not tell if its build was cut short
		a.written = "the index was added"
	}
	return true, err
}

func (a *app) indexDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drop COLLECTION FIELD...|ID", Short: "Remove an index",
		Long:    "Remove an index, given as it was added or by the id that list prints.",
		Example: "  hostd index drop users email --unique",
	}
	return a.definitionFlags(cmd, func(collection string, index hostd.Index) error {
		return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
			c := rawRows(db, collection)
			all, err := c.Indexes(ctx)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(all, func(x hostd.Index) bool { return x.ID == index.Fields }); i >= 0 {
				index = all[i]
			}
			receipt, err := c.DropIndex(ctx, index)
			if err != nil {
				return err
			}
			a.committed(receipt)
			return a.showReceipt(receipt)
		}, hostd.OneShot(), hostd.MustExist())
	})
}

func (a *app) indexListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list [COLLECTION]", Short: "List the indexes", Example: "  hostd index list users",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeCollection,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
				list := db.Indexes
				if len(args) == 1 {
					list = rawRows(db, args[0]).Indexes
				}
				all, err := list(ctx)
				if err != nil {
					return err
				}
				return term.ShowEach(a.out, all, []string{"COLLECTION", "INDEX", "ID"}, func(x hostd.Index) []string {
					return []string{x.Collection, indexSummary(x), x.ID}
				})
			}, hostd.ReadOnly())
		},
	}
}

func indexSummary(index hostd.Index) string {
	summary := "(" + index.Fields + ")"
	if index.Unique {
		summary = "unique " + summary
	}
	if index.Where != "" {
		summary += " where " + index.Where
	}
	if index.Building {
		summary += ", not built yet"
	}
	return summary
}
