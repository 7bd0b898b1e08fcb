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
)

// tellProgress prints a line for each new state or trouble, and one a second while there is a backlog.
func tellProgress(ctx context.Context, db *hostd.DB, scope string) {
	var (
		told, toldProgress string
		last               time.Time
	)
	for status, err := range db.WatchSync(ctx) {
		if err != nil {
			return
		}
		if status.Scope != scope || status.State == hostd.SyncClosed || status.State == hostd.SyncFailed || status.State == hostd.SyncUnsupported {
			continue // the command's own error will say
		}
		news, progress := string(status.State), ""
		if status.Blocked > 0 {
			news += fmt.Sprintf(", %d blocked", status.Blocked)
		}
		if status.State == hostd.SyncLive && !status.Writable {
			news += ", read-only"
		} else if status.State == hostd.SyncReconnecting && status.LastError != nil {
			news += ": " + strings.Join(strings.Fields(status.LastError.Message), " ")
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
		if news != told || progress != "" && progress != toldProgress && (loadedAll || time.Since(last) >= time.Second) {
			fmt.Fprintf(os.Stderr, "hostd: %s: %s\n", term.Escape(scope), term.Escape(news+progress))
			told, toldProgress, last = news, progress, time.Now()
		}
	}
}

// tellSources prints a line for each new state or trouble of the collections' sources, until ctx ends.
func tellSources(ctx context.Context, db *hostd.DB, collections []string) error {
	told := map[string]string{}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		status, err := db.Status(ctx)
		if errors.Is(err, hostd.ErrReplaced) {
			return err
		}
		for _, source := range status.Sources {
			news := strings.Join(strings.Fields(strings.TrimSuffix(source.State+": "+source.LastError, ": ")), " ")
			if slices.Contains(collections, source.Collection) && news != told[source.Collection] {
				told[source.Collection] = news
				fmt.Fprintf(os.Stderr, "hostd: %s: %s\n", term.Escape(source.Collection), term.Escape(news))
			}
		}
	}
}
