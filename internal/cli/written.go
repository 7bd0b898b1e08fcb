package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/proc"
)

// afterWrite has the failure of a command that has written say so. Any other error
// means that nothing was written, and whoever read this one so would write twice.
// For the same reason it has no kind's exit code, and a closed pipe is not quiet.
func (a *app) afterWrite(err error) error {
	if err == nil || a.written == "" {
		return err
	}
	code, closedPipe := proc.BrokenPipe(err)
	if !closedPipe {
		code = 1
	}
	return exitCode{code, fmt.Errorf("the write was made (%s), but then: %w", a.written, err)}
}

// committed notes a commit for afterWrite.
func (a *app) committed(receipt hostd.Receipt) {
	a.written = fmt.Sprintf("version %d, id %s", receipt.Version, receipt.ID)
}

// writes notes a write for afterWrite once cmd has succeeded. That suffices for a
// command whose output is short, as it stays in the buffer until the end.
func (a *app) writes(what string, cmd *cobra.Command) *cobra.Command {
	cmd.PostRun = func(*cobra.Command, []string) { a.written = what }
	return cmd
}
