package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/cli/term"
	"github.com/hostd/hostd/internal/wait"
)

// logProgress prints a line for each new state or trouble, and one a second while there is a backlog.
func logProgress(ctx context.Context, db *hostd.DB, scope string) {
	var (
		logged, loggedProgress string
		last                   time.Time
	)
	for status, err := range db.WatchSync(ctx) {
		if err != nil {
			return
		}
		if status.Scope != scope || status.State == hostd.SyncClosed || status.State == hostd.SyncFailed || status.State == hostd.SyncUnsupported {
			continue // the command's own error will say
		}
		state, progress := string(status.State), ""
		if status.Blocked > 0 {
			state += fmt.Sprintf(", %d blocked", status.Blocked)
		}
		if status.State == hostd.SyncLive && !status.Writable {
			state += ", read-only"
		} else if status.State == hostd.SyncReconnecting && status.LastError != nil {
			state += ": " + strings.Join(strings.Fields(status.LastError.Message), " ")
		}
		switch {
		case status.Total > 0:
			progress = fmt.Sprintf(", loaded %d of %d rows", status.Loaded, status.Total)
		case status.State == hostd.SyncSyncing && status.Cursor < status.Head:
			progress = fmt.Sprintf(", at %d of %d", status.Cursor, status.Head)
		case status.State == hostd.SyncLive && status.Writable && status.Pending > 256:
			progress = fmt.Sprintf(", %d to send", status.Pending)
		}
		loadedAll := status.Total > 0 && status.Loaded == status.Total
		if state != logged || progress != "" && progress != loggedProgress && (loadedAll || time.Since(last) >= time.Second) {
			fmt.Fprintf(os.Stderr, "hostd: %s: %s\n", term.Escape(scope), term.Escape(state+progress))
			logged, loggedProgress, last = state, progress, time.Now()
		}
	}
}

// logSources prints a line for each new state or trouble of the collections' sources, until ctx ends.
func logSources(ctx context.Context, db *hostd.DB, collections []string) error {
	logged := map[string]string{}
	// Sources have no stream of their state. It changes most at the start, so the polls thin out.
	pauses := wait.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}
	for poll := 0; wait.Sleep(ctx, pauses.Delay(poll)); poll++ {
		status, err := db.Status(ctx)
		if errors.Is(err, hostd.ErrReplaced) {
			return err
		}
		for _, source := range status.Sources {
			state := strings.Join(strings.Fields(strings.TrimSuffix(source.State+": "+source.LastError, ": ")), " ")
			if slices.Contains(collections, source.Collection) && state != logged[source.Collection] {
				logged[source.Collection] = state
				fmt.Fprintf(os.Stderr, "hostd: %s: %s\n", term.Escape(source.Collection), term.Escape(state))
			}
		}
	}
	return nil
}
