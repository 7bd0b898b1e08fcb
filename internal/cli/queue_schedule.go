package cli

import (
	"cmp"
	"context"
	"slices"
	"time"
	_ "time/tzdata" // a container may have no time zones

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
)

func (a *app) scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "schedule QUEUE NAME CRON JSON|-", Short: "Add a job at each tick of a cron line",
		Long: `Add a job at each tick of a cron line, in place of any schedule of that name. Any
process that has the database open does that. Ticks that pass while none has make one job.`,
		Example: "  hostd queue schedule mail nightly '0 3 * * *' '{\"to\":\"ann\"}' --tz Europe/Oslo", Args: cobra.ExactArgs(4),
	}
	zone := cmd.Flags().String("tz", "", "the line's time `zone`, such as Europe/Oslo; the default is UTC")
	jobOptions := addJobFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := jobOptions()
		if err = cmp.Or(err, checkNotEmpty(cmd, "tz")); err != nil {
			return err
		}
		value, err := readDocument(cmd.Context(), args[3:])
		if err != nil {
			return err
		}
		name, line := args[1], args[2]
		if *zone != "" {
			line = "CRON_TZ=" + *zone + " " + line
		}
		step := protocol.QueueStep{Schedule: &protocol.Schedule{Name: name, Line: line, Value: value}}
		if err := hostd.Validate([]hostd.Op{hostd.Enqueue(args[0], value, options...), step.Op(args[0])}); err != nil {
			return err // before a database is created
		}
		return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error {
			if err := q.Schedule(ctx, name, line, value, options...); err != nil {
				return err
			}
			a.written = "the schedule is stored"
			return a.showSchedules(ctx, q, name)
		}, hostd.OneShot())
	}
	return cmd
}

func (a *app) unscheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "unschedule QUEUE NAME", Short: "Remove a schedule", Example: "  hostd queue unschedule mail nightly", Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error {
				return q.Unschedule(ctx, args[1])
			}, hostd.OneShot(), hostd.MustExist())
		},
	}
}

func (a *app) schedulesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schedules QUEUE", Short: "List the schedules, with their next ticks", Example: "  hostd queue schedules mail", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error { return a.showSchedules(ctx, q, "") }, hostd.ReadOnly())
		},
	}
}

// showSchedules prints that of a name, or all if it is empty.
func (a *app) showSchedules(ctx context.Context, q *rawQueue, name string) error {
	all, err := q.Schedules(ctx)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(s hostd.Schedule) bool { return name != "" && s.Name != name })
	return term.ShowEach(a.out, all, []string{"NAME", "CRON", "NEXT", "VALUE"}, func(s hostd.Schedule) []string {
		return []string{s.Name, s.Line, s.Next.Local().Format(time.DateTime + " MST"), string(s.Value)}
	})
}
