package model

import (
	"encoding/json"
)

// Receipt is the stored outcome of a commit.
type Receipt struct {
	ID      string `json:"id"`
	Version int64  `json:"version"`
	// Duplicate says that an earlier call committed under this id.
	Duplicate bool `json:"duplicate"`
	// Results has one value an op, null for most, if any op returns something.
	Results []json.RawMessage `json:"results,omitempty"`
}

// Commit is what a watcher hears: a commit or, with Reset, word that the
// commits up to Version cannot be had and all must be read afresh.
type Commit struct {
	Reset   bool     `json:"reset,omitzero"`
	Version int64    `json:"version"`
	ID      string   `json:"id,omitzero"`
	Changes []Change `json:"changes,omitzero"`
}

// Change is one effect of a commit. Op is put, with the whole new document,
// delete, truncate, meta, or sql, with the tables written.
type Change struct {
	Collection string `json:"collection,omitempty"`
	// Key names a row, and Name a part of the collection's metadata.
	Key    string          `json:"key,omitempty"`
	Name   string          `json:"name,omitempty"`
	Op     OpKind          `json:"op"`
	Value  json.RawMessage `json:"value,omitempty"`
	Tables []string        `json:"tables,omitempty"`
}
