package rpc

import (
	"context"
	"errors"
	"iter"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

type watchParams struct {
	Collection *string `json:"collection"`
	Since      *int64  `json:"since"`
	Database   string  `json:"database"`
}

func handleWatch(c *call, params watchParams) {
	s := c.server
	version, err := s.db.Version(s.ctx)
	var filter []hostd.WatchOption
	if params.Collection != nil && err == nil {
		filter, err = append(filter, hostd.InCollection(*params.Collection)), protocol.CheckCollection(*params.Collection)
	}
	if err != nil {
		c.reply(nil, err)
		return
	}
	seen, database := version, params.Database
	if params.Since != nil {
		seen = *params.Since
	}
	c.subscribe(func(id subscribed) any {
		return struct {
			subscribed
			Version  int64  `json:"version"`
			Database string `json:"database"`
		}{id, version, s.db.Identity()}
	}, func(ctx context.Context, id subscribed) error {
		deliver := func(commits iter.Seq2[hostd.Commit, error]) error {
			for commit, err := range commits {
				if err != nil {
					return err
				}
				method := "commit"
				if commit.Reset {
					method = "reset"
				}
				s.conn.Notify(method, struct {
					subscribed
					hostd.Commit
				}{id, commit})
				seen, database = commit.Version, ""
			}
			return nil
		}
		err := deliver(s.db.Watch(ctx, append(filter, hostd.Since(seen), hostd.InDatabase(database))...))
		if errors.Is(context.Cause(ctx), errEndOfInput) { // the client still hears of its last commits
			return deliver(s.db.Changes(s.ctx, seen, append(filter, hostd.InDatabase(database))...))
		}
		return err
	})
}

type changesResult struct {
	Commits []hostd.Commit `json:"commits"`
	More    bool           `json:"more"`
}

// handleChanges answers with one page of the log.
func handleChanges(ctx context.Context, s *server, params watchParams) (changesResult, error) {
	const pageCommits, pageBytes = 1000, 1 << 20
	page, size := changesResult{Commits: []hostd.Commit{}}, 0
	if params.Since == nil {
		return page, invalid("changes needs since")
	}
	options := []hostd.WatchOption{hostd.InDatabase(params.Database)}
	if params.Collection != nil {
		options = append(options, hostd.InCollection(*params.Collection))
	}
	for commit, err := range s.db.Changes(ctx, *params.Since, options...) {
		if page.More = len(page.Commits) == pageCommits || size > pageBytes; err != nil || page.More {
			return page, err
		}
		page.Commits = append(page.Commits, commit)
		for _, change := range commit.Changes {
			size += len(change.Collection) + len(change.Key) + len(change.Value)
		}
	}
	return page, nil
}
