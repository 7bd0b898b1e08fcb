package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/protocol"
)

// So much of a command's output is kept, as its job's result or with its error.
const (
	keptOutput = 64 << 10
	keptErrors = 2 << 10
)

func (a *app) queueWorkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "work QUEUE -- COMMAND...", Short: "Run a command for each job",
		Long: `Run a command for each job, beside any other workers. It gets the job's value on
standard input, and HOSTD_DB, HOSTD_JOB and HOSTD_ATTEMPT. Exit 0 finishes the job, and
what it printed is the result. Any other exit fails the attempt. A job may run more
than once. hostd commands inside it are refused once the job is cancelled or another's.

Ctrl-C lets running jobs finish, and a second one hands them back.`,
		Example: "  hostd queue work mail --concurrency 4 -- ./send.sh", Args: nameAndCommand,
	}
	concurrency := cmd.Flags().Int("concurrency", 1, "how many `jobs` run at a time")
	lease := cmd.Flags().Duration("lease", 30*time.Second, "how long this process may be frozen and keep its jobs")
	backoff := cmd.Flags().Duration("backoff", time.Second, "the wait after a job's first failure, which then doubles")
	drain := cmd.Flags().Bool("drain", false, "exit once no job is ready, delayed or running")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		db, err := a.open(cmd)
		if err != nil {
			return err
		}
		taking := cmd.Context()
		running, stop := proc.UntilQuit(context.WithoutCancel(taking), 2)
		defer stop(nil)
		options := []hostd.WorkOption{hostd.WorkConcurrency(*concurrency), hostd.WorkLease(*lease), hostd.WorkBackoff(*backoff), hostd.WorkUntil(taking.Done())}
		if *drain {
			options = append(options, hostd.WorkUntilDrained())
		}
		err = hostd.NewQueue[json.RawMessage](db, args[0]).Work(running, func(ctx context.Context, job rawJob) ([]hostd.Op, error) {
			defer context.AfterFunc(taking, func() {
				fmt.Fprintf(os.Stderr, "hostd: finishing job %d; interrupt again to hand it back\n", job.ID)
			})()
			return nil, runJob(ctx, db.Path(), args[1:], job)
		}, options...)
		if running.Err() != nil || err == nil && *drain { // it has not done all that was asked
			return taking.Err()
		}
		return err
	}
	return cmd
}

// runJob runs a job's command, and passes on what that prints.
func runJob(ctx context.Context, path string, command []string, job rawJob) error {
	out, errOut := &outputTail{to: os.Stdout, limit: keptOutput}, &outputTail{to: os.Stderr, limit: keptErrors}
	code, err := proc.RunJob(ctx, command, strings.NewReader(string(job.Value)+"\n"), out, errOut,
		"HOSTD_DB="+path, "HOSTD_JOB_DB="+path, "HOSTD_JOB="+itoa(job.ID), "HOSTD_ATTEMPT="+itoa(job.Attempt), "HOSTD_CLAIM="+itoa(job.Claim))
	if ctx.Err() != nil { // a command that was told to end may exit with 0, and yet not have done the job
		return ctx.Err()
	} else if code != 0 {
		err = fmt.Errorf("exit code %d", code)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "hostd: job %d failed attempt %d of %d: %s\n", job.ID, job.Attempt, job.Attempts, term.Escape(err.Error()))
		return errors.New(strings.TrimSuffix(err.Error()+": "+string(bytes.TrimSpace(errOut.kept)), ": "))
	}
	printed := bytes.TrimSpace(out.kept)
	switch _, notJSON := protocol.CheckValue(printed); {
	case len(printed) == 0 || out.cut:
		return nil
	case notJSON == nil:
		return job.SetResult(json.RawMessage(printed))
	default:
		return job.SetResult(strings.ToValidUTF8(string(printed), "\ufffd"))
	}
}

// outputTail passes output on, and keeps its end.
type outputTail struct {
	to    io.Writer
	limit int
	kept  []byte
	cut   bool
}

func (t *outputTail) Write(output []byte) (int, error) {
	if t.kept = append(t.kept, output...); len(t.kept) > t.limit {
		t.kept, t.cut = t.kept[len(t.kept)-t.limit:], true
	}
	_, _ = t.to.Write(output) // a job does not fail because nobody reads the worker's output
	return len(output), nil
}

// inheritClaim fences the commits of a command that runs inside hostd queue work.
func inheritClaim(cmd *cobra.Command) error {
	if os.Getenv("HOSTD_CLAIM") == "" {
		return nil
	}
	job, jobErr := strconv.ParseInt(os.Getenv("HOSTD_JOB"), 10, 64)
	claim, claimErr := strconv.ParseInt(os.Getenv("HOSTD_CLAIM"), 10, 64)
	if jobErr != nil || claimErr != nil {
		return invalid("HOSTD_CLAIM is set, so it and HOSTD_JOB must be numbers, not %q and %q", os.Getenv("HOSTD_CLAIM"), os.Getenv("HOSTD_JOB"))
	}
	path := cmp.Or(os.Getenv("HOSTD_JOB_DB"), cmd.Flag("db").Value.String())
	cmd.SetContext(hostd.WithClaim(cmd.Context(), path, job, claim))
	return nil
}
