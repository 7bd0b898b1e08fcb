package rpc

import (
	"context"
	"fmt"

	"github.com/hostd/hostd"
)

// SchemaState is the result of schema and migrate, and of hostd schema.
type SchemaState struct {
	Collection string `json:"collection"`
	Schema     int64  `json:"schema"`
	Migrated   bool   `json:"migrated"`
}

// DefaultCollection gives a migration's collection to those of its ops that name
// none. It changes ops in place, and returns them.
func DefaultCollection(collection string, ops []hostd.Op) []hostd.Op {
	for i := range ops {
		if ops[i].Collection == "" && ops[i].Kind != hostd.OpSQL {
			ops[i].Collection = collection
		}
	}
	return ops
}

type schemaParams struct {
	Collection string `json:"collection"`
}

func handleSchema(ctx context.Context, s *server, params schemaParams) (SchemaState, error) {
	version, err := rawRows(s.db, params.Collection).Schema(ctx)
	return SchemaState{Collection: params.Collection, Schema: version}, err
}

type migrateParams struct {
	schemaParams
	deadline
	Schema int64      `json:"schema"`
	Ops    []hostd.Op `json:"ops"`
	// ReadAt is the version of the rows that the client made the ops from.
	ReadAt *int64 `json:"readAt"`
	From   *int64 `json:"from"`
}

// handleMigrate takes a migration that the client has worked out beforehand, since
// the writer lock must never wait for a client.
func handleMigrate(ctx context.Context, s *server, params migrateParams) (SchemaState, error) {
	var migration hostd.Migration
	if params.Ops != nil {
		migration = func(ctx context.Context, from int64) ([]hostd.Op, error) {
			stale := &hostd.Error{Kind: "conflict", Code: "version",
				Message: fmt.Sprintf("%q has changed since the migration read it: read it again", params.Collection)}
			if params.From != nil && *params.From != from {
				return nil, stale
			}
			if params.ReadAt != nil {
				for _, err := range s.db.Changes(ctx, *params.ReadAt, hostd.InCollection(params.Collection)) {
					if err != nil {
						return nil, err
					}
					return nil, stale
				}
			}
			return DefaultCollection(params.Collection, params.Ops), nil
		}
	}
	migrated, err := rawRows(s.db, params.Collection).Migrate(ctx, params.Schema, migration)
	return SchemaState{params.Collection, params.Schema, migrated}, err
}
