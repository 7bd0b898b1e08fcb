package rpc

import (
	"context"

	"github.com/hostd/hostd"
)

type indexParams struct {
	Collection string     `json:"collection"`
	Fields     eitherForm `json:"fields"`
	Where      eitherForm `json:"where"`
	Unique     bool       `json:"unique"`
	deadline
}

func (p indexParams) index() hostd.Index {
	return hostd.Index{Fields: string(p.Fields), Where: string(p.Where), Unique: p.Unique}
}

// IndexAdded is the result of addIndex, and of hostd index add.
type IndexAdded struct {
	Added bool `json:"added"`
}

func handleAddIndex(ctx context.Context, s *server, params indexParams) (IndexAdded, error) {
	added, err := rawRows(s.db, params.Collection).AddIndex(ctx, params.index())
	return IndexAdded{added}, err
}

func handleDropIndex(ctx context.Context, s *server, params indexParams) (hostd.Receipt, error) {
	return rawRows(s.db, params.Collection).DropIndex(ctx, params.index())
}

type indexesParams struct {
	Collection *string `json:"collection"`
}

func handleIndexes(ctx context.Context, s *server, params indexesParams) ([]hostd.Index, error) {
	if params.Collection == nil {
		return s.db.Indexes(ctx)
	}
	return rawRows(s.db, *params.Collection).Indexes(ctx)
}
