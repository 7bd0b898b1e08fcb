package rpc

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

// pastParams is the part of a read's params that puts it in the past.
type pastParams struct {
	At *int64 `json:"at"`
}

// readableRows is a collection, now or in the past.
type readableRows interface {
	Get(ctx context.Context, key string) (hostd.Row[json.RawMessage], error)
	Page(ctx context.Context, q hostd.Query) (hostd.Page[json.RawMessage], error)
	Count(ctx context.Context, where string, args ...any) (int64, error)
}

func (p pastParams) rows(db *hostd.DB, collection string) readableRows {
	if p.At != nil {
		return rawRows(db, collection).At(*p.At)
	}
	return rawRows(db, collection)
}

type keepHistoryParams struct {
	Collection string `json:"collection"`
	AgeMs      int64  `json:"ageMs"`
	Bytes      int64  `json:"bytes"`
	deadline
}

func handleKeepHistory(ctx context.Context, s *server, params keepHistoryParams) (*struct{}, error) {
	age := time.Duration(max(min(params.AgeMs, math.MaxInt64/int64(time.Millisecond)), -1)) * time.Millisecond
	return nil, rawRows(s.db, params.Collection).KeepHistory(ctx, hostd.Retention{Age: age, Bytes: params.Bytes})
}

type dropHistoryParams struct {
	Collection string `json:"collection"`
	deadline
}

func handleDropHistory(ctx context.Context, s *server, params dropHistoryParams) (*struct{}, error) {
	return nil, rawRows(s.db, params.Collection).DropHistory(ctx)
}

// rowOrAllParams names a row or, without a key, all.
type rowOrAllParams struct {
	Collection string          `json:"collection"`
	Key        json.RawMessage `json:"key"`
}

// key refuses a null or empty one, so that a slip cannot purge all.
func (p rowOrAllParams) key() (string, error) {
	if p.Key == nil {
		return "", nil
	}
	var key protocol.Key
	if err := key.UnmarshalJSON(p.Key); err != nil {
		return "", err
	}
	return string(key), protocol.CheckKey(string(key))
}

type purgeHistoryParams struct {
	rowOrAllParams
	deadline
}

func handlePurgeHistory(ctx context.Context, s *server, params purgeHistoryParams) (*struct{}, error) {
	key, err := params.key()
	if err != nil {
		return nil, err
	}
	return nil, rawRows(s.db, params.Collection).PurgeHistory(ctx, key)
}

func handleHistories(ctx context.Context, s *server, _ struct{}) ([]hostd.HistoryInfo, error) {
	return s.db.Histories(ctx)
}

type historyParams struct {
	rowOrAllParams
	After int64 `json:"after"`
}

type historyResult struct {
	Revisions []hostd.Revision[json.RawMessage] `json:"revisions"`
	More      bool                              `json:"more"`
}

// handleHistory answers with one page, of whole commits, so that a version says where the next starts.
func handleHistory(ctx context.Context, s *server, params historyParams) (historyResult, error) {
	const pageBytes, overhead = 1 << 20, 256
	page, size, version := historyResult{Revisions: []hostd.Revision[json.RawMessage]{}}, 0, int64(0)
	key, err := params.key()
	if err != nil {
		return page, err
	}
	for r, err := range rawRows(s.db, params.Collection).HistoryAfter(ctx, key, params.After) {
		if page.More = size > pageBytes && r.Version != version; err != nil || page.More {
			return page, err
		}
		page.Revisions, version, size = append(page.Revisions, r), r.Version, size+overhead+len(r.Key)+len(r.OldMeta)+len(r.Meta)
		for _, value := range []*json.RawMessage{r.Old, r.Value} {
			if value != nil {
				size += len(*value)
			}
		}
	}
	return page, nil
}

type previewUndoParams struct {
	Versions []int64 `json:"versions"`
	Force    bool    `json:"force"`
	Partial  bool    `json:"partial"`
}

func handlePreviewUndo(ctx context.Context, s *server, params previewUndoParams) (hostd.UndoPreview, error) {
	return s.db.PreviewUndo(ctx, hostd.Op{Kind: hostd.OpUndo, Versions: params.Versions, Force: params.Force, Partial: params.Partial})
}
