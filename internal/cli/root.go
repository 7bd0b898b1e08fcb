package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/cli/term"
)

// app is what all commands share.
type app struct {
	path    string
	name    string
	timeout time.Duration
	verbose bool

	out *term.Output
	dbs databases
	// quit ends the command's context.
	quit context.CancelCauseFunc
	// started is set once the command line has been understood.
	started bool
}

func newApp() *app { return &app{out: term.NewOutput()} }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hostd",
		Short: "Share one SQLite file between many processes",
		Long: `hostd lets many processes share one SQLite file, with no daemon.

A terminal gets tables; a pipe, or --json, gets one JSON value a line.
Exit codes: 1 failed, 2 invalid, 3 not found, 4 conflict, 5 timeout, 6 outcome unknown.`,
		Example:       "  hostd put todos a '{\"title\":\"milk\"}'\n  hostd watch todos",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			for i := range args {
				args[i] = strings.TrimPrefix(args[i], numberMark)
			}
			if a.timeout <= 0 {
				return invalid("--timeout must be more than 0")
			}
			if err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.started = true
			if cmd.Name() == "watch" || cmd.Name() == "listen" || cmd.Flags().Changed("live") || cmd.Flags().Changed("watch") {
				proc.QuitWithReader(a.quit)
			}
			return inheritFence(cmd)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.path, "db", cmp.Or(os.Getenv("HOSTD_DB"), "hostd.db"), "the database's `path`; also $HOSTD_DB")
	flags.BoolVar(&a.out.ForceJSON, "json", false, "print JSON lines, also on a terminal")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for other processes")
	flags.StringVar(&a.name, "member-name", "", "this member's `name` in status")
	flags.BoolVar(&a.verbose, "verbose", false, "log elections and trouble to stderr")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Write",
		a.putCommand(), a.insertCommand(), a.patchCommand(), a.incrCommand(),
		a.deleteCommand(),
		a.commitCommand(),
		a.sqlCommand(),
		a.importCommand(), a.importTanStackCommand(),
	)
	group("Read",
		a.getCommand(),
		a.queryCommand(), a.waitCommand(), a.exportCommand(),
		a.watchCommand(),
		a.collectionsCommand(),
		a.receiptCommand(),
	)
	group("Coordinate",
		a.leadCommand(), a.lockCommand(), a.publishCommand(), a.listenCommand(),
		a.serveCommand(),
		a.rpcCommand(),
	)
	group("Sync",
		a.syncCommand(),
		a.outboxCommand(),
	)
	group("Look after the database",
		a.statusCommand(),
		a.indexCommand(), a.schemaCommand(),
		a.settingsCommand(),
		a.doctorCommand(),
		a.backupCommand(),
		a.versionCommand(),
	)
	finishBuiltins(root)
	return root
}

// open opens the database. It is closed when the command ends.
func (a *app) open(cmd *cobra.Command, options ...hostd.Option) (*hostd.DB, error) {
	ctx, cancel := a.bounded(cmd.Context())
	defer cancel()
	options = append(options, hostd.WithName(cmp.Or(a.name, cmd.CommandPath())))
	if a.verbose {
		options = append(options, hostd.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	}
	if os.Getenv("HOSTD_NO_BUS") == "1" {
		options = append(options, hostd.WithoutBus())
	}
	return a.dbs.open(ctx, a.path, options)
}

// bounded applies --timeout.
func (a *app) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, a.timeout)
}

// once opens the database and runs do, all within --timeout.
func (a *app) once(cmd *cobra.Command, do func(context.Context, *hostd.DB) error, options ...hostd.Option) error {
	ctx, cancel := a.bounded(cmd.Context())
	defer cancel()
	db, err := a.open(cmd, options...)
	if err != nil {
		return err
	}
	return do(ctx, db)
}

// completeCollection completes a first argument with the names of collections,
// and later ones with nothing.
func (a *app) completeCollection(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		_ = a.once(cmd, func(ctx context.Context, db *hostd.DB) error { // no database, no names
			all, err := db.Collections(ctx)
			for _, c := range all {
				if strings.HasPrefix(c.Name, prefix) && term.Escape(c.Name) == c.Name {
					names = append(names, c.Name)
				}
			}
			return err
		}, hostd.ReadOnly())
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// numberMark hides a negative number from the flag parser. No real argument can contain it.
const numberMark = "\x00"

var negativeNumber = regexp.MustCompile(`^-\d`)

// protectNumbers marks the arguments, such as the -5 of incr, that would be taken for flags.
func protectNumbers(root *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	cmd, _, _ := root.Find(args)
	for i := 1; i < len(args) && args[i-1] != "--"; i++ {
		if !negativeNumber.MatchString(args[i]) {
			continue
		}
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		if flag := cmd.Flag(name); !isFlag || flag == nil || flag.NoOptDefVal != "" {
			args[i] = numberMark + args[i]
		}
	}
	return args
}

func itoa[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
