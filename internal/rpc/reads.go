package rpc

import (
	"context"
	"encoding/json"

	"errors"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

type receiptParams struct {
	ID string `json:"id"`
}

func handleReceipt(ctx context.Context, s *server, params receiptParams) (hostd.Receipt, error) {
	return s.db.Receipt(ctx, params.ID)
}

func handleCollections(ctx context.Context, s *server, _ struct{}) ([]hostd.CollectionInfo, error) {
	return s.db.Collections(ctx)
}

type metaParams struct {
	Collection string `json:"collection"`
}

func handleMeta(ctx context.Context, s *server, params metaParams) (map[string]json.RawMessage, error) {
	if err := protocol.CheckCollection(params.Collection); err != nil {
		return nil, err
	}
	return hostd.NewCollection[json.RawMessage](s.db, params.Collection).Meta(ctx)
}

type getParams struct {
	Collection string       `json:"collection"`
	Key        protocol.Key `json:"key"`
	pastParams
}

func handleGet(ctx context.Context, s *server, params getParams) (*hostd.Row[json.RawMessage], error) {
	row, err := params.rows(s.db, params.Collection).Get(ctx, string(params.Key))
	if errors.Is(err, hostd.ErrNotFound) {
		return nil, nil // a missing row is null
	}
	return &row, err
}

func handleStatus(ctx context.Context, s *server, _ struct{}) (hostd.Status, error) {
	return s.db.Status(ctx)
}
