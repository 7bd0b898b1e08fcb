package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
)

type (
	rawQueue = hostd.Queue[json.RawMessage]
	rawJob   = hostd.Job[json.RawMessage]
)

func (a *app) queueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "queue COMMAND", Short: "Add, work and schedule jobs", Args: cobra.NoArgs,
		Example: "  hostd queue add mail '{\"to\":\"ann\"}'\n  hostd queue work mail -- ./send.sh",
		RunE: func(*cobra.Command, []string) error {
			return invalid("say what to do: hostd queue add, work, stats, list, wait, retry, cancel, schedule, unschedule or schedules")
		},
	}
	cmd.AddCommand(
		a.queueAddCommand(), a.queueWorkCommand(), a.queueStatsCommand(), a.queueListCommand(), a.queueWaitCommand(),
		a.jobsCommand("retry", "Have dead, cancelled or delayed jobs run now", (*rawQueue).Retry),
		a.jobsCommand("cancel", "End jobs, also running ones", (*rawQueue).Cancel),
		a.scheduleCommand(), a.unscheduleCommand(), a.schedulesCommand(),
	)
	return cmd
}

// onQueue is once for a queue.
func (a *app) onQueue(cmd *cobra.Command, name string, do func(context.Context, *rawQueue) error, options ...hostd.Option) error {
	return a.once(cmd, func(ctx context.Context, db *hostd.DB) error {
		return do(ctx, hostd.NewQueue[json.RawMessage](db, name))
	}, options...)
}

var statsHeader = []string{"QUEUE", "READY", "DELAYED", "RUNNING", "DONE", "DEAD", "CANCELLED"}

func statsRow(s hostd.QueueStats) []string {
	return []string{s.Queue, itoa(s.Ready), itoa(s.Delayed), itoa(s.Running), itoa(s.Done), itoa(s.Dead), itoa(s.Cancelled)}
}

func (a *app) queueStatsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stats QUEUE", Short: "Count the jobs in each state", Example: "  hostd queue stats mail", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error {
				stats, err := q.Stats(ctx)
				if err != nil {
					return err
				}
				return a.out.Show(stats, statsHeader, statsRow(stats))
			}, hostd.ReadOnly())
		},
	}
}

var jobHeader = []string{"ID", "STATE", "ATTEMPT", "AT", "VALUE", "OUTCOME"}

func jobRow(j rawJob) []string {
	outcome := j.Error
	if j.State == hostd.JobDone {
		outcome = string(j.Result)
	}
	return []string{itoa(j.ID), string(j.State), fmt.Sprintf("%d of %d", j.Attempt, j.Attempts), j.At.Local().Format(time.DateTime), string(j.Value), outcome}
}

func (a *app) queueListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list QUEUE", Short: "List the jobs, oldest first", Example: "  hostd queue list mail --state dead", Args: cobra.ExactArgs(1)}
	state := cmd.Flags().String("state", "", "only those in this `state`: ready, delayed, running, done, dead or cancelled")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkNotEmpty(cmd, "state"); err != nil {
			return err
		}
		return a.onQueue(cmd, args[0], func(_ context.Context, q *rawQueue) error {
			return term.ShowStream(a.out, q.List(cmd.Context(), hostd.JobState(*state), 0), jobHeader, jobRow)
		}, hostd.ReadOnly())
	}
	return cmd
}

func parseJobIDs(words []string) ([]int64, error) {
	ids := make([]int64, len(words))
	for i, word := range words {
		var err error
		if ids[i], err = strconv.ParseInt(word, 10, 64); err != nil || ids[i] < 1 {
			return nil, invalid("%q is not the id of a job", word)
		}
	}
	return ids, nil
}

// jobsCommand is one that changes some jobs, all or none.
func (a *app) jobsCommand(verb, short string, change func(*rawQueue, context.Context, ...int64) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " QUEUE ID...", Short: short, Example: "  hostd queue " + verb + " mail 7 8", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := parseJobIDs(args[1:])
			if err != nil {
				return err
			}
			return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error {
				return change(q, ctx, ids...)
			}, hostd.OneShot(), hostd.MustExist())
		},
	}
}

func (a *app) queueWaitCommand() *cobra.Command {
	return &cobra.Command{
		Use: "wait QUEUE ID...", Short: "Wait until jobs are finished, and print them",
		Long:    "Wait until jobs are finished, and print them. The exit code is 1 if one is dead or\ncancelled, and 5 if one is unfinished at --timeout.",
		Example: "  hostd queue wait mail 7 --timeout 10m | jq .result", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := parseJobIDs(args[1:])
			if err != nil {
				return err
			}
			return a.onQueue(cmd, args[0], func(ctx context.Context, q *rawQueue) error { return a.awaitJobs(ctx, q, ids) }, hostd.ReadOnly())
		},
	}
}

// awaitJobs prints jobs once all are finished, and fails unless all are done.
func (a *app) awaitJobs(ctx context.Context, q *rawQueue, ids []int64) (err error) {
	finished := make([]rawJob, len(ids))
	for i, id := range ids {
		if finished[i], err = q.Wait(ctx, id); err != nil {
			return err
		}
	}
	if err := term.ShowEach(a.out, finished, jobHeader, jobRow); err != nil {
		return err
	}
	if i := slices.IndexFunc(finished, func(j rawJob) bool { return j.State != hostd.JobDone }); i >= 0 {
		job := finished[i]
		return exitCode{1, fmt.Errorf("job %d is %s", job.ID, strings.TrimSuffix(string(job.State)+": "+job.Error, ": "))}
	}
	return nil
}
