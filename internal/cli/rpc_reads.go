package cli

import (
	"context"
	"encoding/json"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

type receiptParams struct {
	ID string `json:"id"`
}

func rpcReceipt(ctx context.Context, s *server, params receiptParams) (hostd.Receipt, error) {
	return s.db.Receipt(ctx, params.ID)
}

func rpcCollections(ctx context.Context, s *server, _ struct{}) ([]hostd.CollectionInfo, error) {
	return s.db.Collections(ctx)
}

type metaParams struct {
	Collection string `json:"collection"`
}

func rpcMeta(ctx context.Context, s *server, params metaParams) (map[string]json.RawMessage, error) {
	if err := protocol.CheckCollection(params.Collection); err != nil {
		return nil, err
	}
	return hostd.NewCollection[json.RawMessage](s.db, params.Collection).Meta(ctx)
}

type changesResult struct {
	Commits []hostd.Commit `json:"commits"`
	More    bool           `json:"more"`
}

// rpcChanges answers with one page of the log.
func rpcChanges(ctx context.Context, s *server, params watchParams) (changesResult, error) {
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
