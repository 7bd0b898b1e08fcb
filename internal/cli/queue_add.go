package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
)

// jobsPerCommit keeps a long input from holding up other writers.
const jobsPerCommit = 100_000

// addJobFlags returns a function that gives the options for --priority and --attempts.
func addJobFlags(cmd *cobra.Command) func() ([]hostd.JobOption, error) {
	priority := cmd.Flags().Int("priority", 0, "jobs with a higher `number` run first")
	attempts := cmd.Flags().Int("attempts", 5, "how many `times` a job may run before it is dead")
	return func() ([]hostd.JobOption, error) {
		if *attempts < 1 {
			return nil, invalid("--attempts must be 1 or more")
		}
		return []hostd.JobOption{hostd.JobPriority(*priority), hostd.JobAttempts(*attempts)}, nil
	}
}

func (a *app) queueAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add QUEUE JSON|-", Short: "Add a job, or one for each line of standard input",
		Long: fmt.Sprintf(`Add a job, or with - one for each of the JSON Lines on standard input. The receipt's
results are their ids. Nothing is added unless all lines are valid. Each %d are one commit.`, jobsPerCommit),
		Example: "  hostd queue add mail '{\"to\":\"ann\"}' --delay 5m\n  ls *.png | jq -R . | hostd queue add thumbnails -", Args: cobra.ExactArgs(2),
	}
	key := cmd.Flags().String("key", "", "add nothing while a job with this `key` is unfinished, and give its id")
	delay := cmd.Flags().Duration("delay", 0, "hold the job back for this `time`")
	jobOptions := addJobFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := jobOptions()
		if err = cmp.Or(err, checkNotEmpty(cmd, "key")); err != nil {
			return err
		}
		values, err := readJobValues(cmd.Context(), args[1])
		if err != nil {
			return err
		} else if len(values) > 1 && *key != "" {
			return invalid("--key is for one job, and the input has %d", len(values))
		}
		options = append(options, hostd.JobKey(*key), hostd.JobDelay(*delay))
		return a.addJobs(cmd, args[0], values, options)
	}
	return cmd
}

func readJobValues(ctx context.Context, arg string) ([]json.RawMessage, error) {
	if arg != "-" {
		return []json.RawMessage{json.RawMessage(arg)}, nil
	}
	data, err := readInput(ctx, "-")
	if err != nil {
		return nil, err
	}
	return decodeLines[json.RawMessage](data, "JSON", math.MaxInt)
}

// addJobs makes the ops of each commit twice, to check them all first without keeping them.
func (a *app) addJobs(cmd *cobra.Command, queue string, values []json.RawMessage, options []hostd.JobOption) error {
	eachCommit := func(do func([]hostd.Op) error) error {
		for some := range slices.Chunk(values, jobsPerCommit) {
			ops := make([]hostd.Op, len(some))
			for i, value := range some {
				ops[i] = hostd.Enqueue(queue, value, options...)
			}
			if err := do(ops); err != nil {
				return err
			}
		}
		return nil
	}
	if err := eachCommit(func(ops []hostd.Op) error { return hostd.Validate(ops) }); err != nil || len(values) == 0 {
		return err
	}
	db, err := a.open(cmd, hostd.OneShot())
	if err != nil {
		return err
	}
	added := 0
	return eachCommit(func(ops []hostd.Op) error {
		ctx, cancel := a.bounded(cmd.Context())
		defer cancel()
		receipt, err := db.Commit(ctx, ops)
		if err != nil {
			return err
		}
		added += len(ops)
		a.written = fmt.Sprintf("%d of %d jobs were added", added, len(values))
		return a.showReceipt(receipt)
	})
}
