package hostd

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
)

// Retention bounds a collection's history. Past either bound, its oldest commits go.
// A zero stands for the bound that is stored, or else for 30 days and 256 MiB.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// KeepHistory has every later write to the collection recorded, whichever process makes it,
// for [Collection.History], [Collection.At] and [Undo]. It is stored in the database, and
// is no commit. Calling it again, as at each start of a program, is cheap.
func (c *Collection[T]) KeepHistory(ctx context.Context, retention Retention) error {
	if err := protocol.CheckCollection(c.name); err != nil {
		return err
	} else if retention.Bytes < 0 || retention.Age != 0 && retention.Age < time.Millisecond {
		return protocol.Errorf(protocol.Invalid, "the bounds of a history must be positive, and its age 1 ms or more")
	}
	bounds := adapter.Retention(retention)
	stored, err := member.Read(ctx, c.db.member, func(conn *adapter.Conn) (*adapter.Recorded, error) { return conn.Recorded(c.name) })
	if err != nil || stored != nil && bounds.Over(stored.Retention) == stored.Retention {
		return err
	}
	return c.changeHistory(ctx, func(tx *adapter.Tx) error { return tx.KeepHistory(ctx, c.name, bounds) })
}

// DropHistory erases the collection's history, if it has one, and keeps no more.
func (c *Collection[T]) DropHistory(ctx context.Context) error {
	return c.changeHistory(ctx, func(tx *adapter.Tx) error { return tx.DropHistory(ctx, c.name) })
}

// PurgeHistory erases the past of a row or, with an empty key, of all. Later writes are
// recorded as before. The log has what recent commits wrote, until they leave it.
func (c *Collection[T]) PurgeHistory(ctx context.Context, key string) error {
	if err := checkOptionalKey(key); err != nil {
		return err
	}
	return c.changeHistory(ctx, func(tx *adapter.Tx) error { return tx.PurgeHistory(c.name, key) })
}

func (c *Collection[T]) changeHistory(ctx context.Context, change func(*adapter.Tx) error) error {
	if err := protocol.CheckCollection(c.name); err != nil {
		return err
	} else if c.tx != nil {
		return protocol.Errorf(protocol.Invalid, "a history cannot be kept, purged or dropped in a transaction")
	}
	return protocol.Typed(c.db.member.Update(ctx, change))
}

func checkOptionalKey(key string) error {
	if key == "" {
		return nil
	}
	return protocol.CheckKey(key)
}

// HistoryInfo describes the history of a collection.
type HistoryInfo struct {
	Collection string `json:"collection"`
	// Since is the earliest version that can be read. The commits after it are recorded.
	Since int64 `json:"since"`
	// Bytes is its size now, and MaxAgeMs and MaxBytes are its bounds.
	Bytes    int64 `json:"bytes"`
	MaxAgeMs int64 `json:"maxAgeMs"`
	MaxBytes int64 `json:"maxBytes"`
}

// Histories lists, by name, the collections that keep one.
func (db *DB) Histories(ctx context.Context) ([]HistoryInfo, error) {
	all, err := member.Read(ctx, db.member, func(conn *adapter.Conn) ([]adapter.Recorded, error) { return conn.AllRecorded(ctx) })
	infos := make([]HistoryInfo, len(all))
	for i, r := range all {
		infos[i] = HistoryInfo{r.Collection, r.Since, r.Used, r.Age.Milliseconds(), r.Bytes}
	}
	return infos, err
}

// Revision is what one commit did to one row.
type Revision[T any] struct {
	// Version and Time are the commit's.
	Version int64     `json:"version"`
	Time    time.Time `json:"time"`
	// By is the name of the member that asked for it. It is empty for expiry, for what
	// came by sync, and for the writes of an older build or of another program.
	By  string `json:"by"`
	Key string `json:"key"`
	// Old is nil if the commit created the row, and Value if it deleted it.
	Old     *T              `json:"old"`
	Value   *T              `json:"value"`
	OldMeta json.RawMessage `json:"oldMeta,omitempty"`
	Meta    json.RawMessage `json:"meta,omitempty"`
}

// History streams the revisions that are kept of a row or, with an empty key, of all, oldest
// first. It is ErrHistoryGone if the collection keeps none. The WAL cannot shrink until the loop ends.
func (c *Collection[T]) History(ctx context.Context, key string) iter.Seq2[Revision[T], error] {
	return c.HistoryAfter(ctx, key, 0)
}

// HistoryAfter is History without the commits up to a version. It does not see the writes of a transaction.
func (c *Collection[T]) HistoryAfter(ctx context.Context, key string, version int64) iter.Seq2[Revision[T], error] {
	return func(yield func(Revision[T], error) bool) {
		err := cmp.Or(protocol.CheckCollection(c.name), checkOptionalKey(key))
		if err == nil {
			err = c.db.member.Snapshot(ctx, func(conn *adapter.Conn, _ int64) error {
				return conn.Revisions(ctx, c.name, key, version, func(stored adapter.Revision) bool { return yield(c.decodeRevision(stored)) })
			})
		}
		if err != nil {
			yield(Revision[T]{}, err)
		}
	}
}

func (c *Collection[T]) decodeRevision(stored adapter.Revision) (Revision[T], error) {
	old, oldErr := c.decodeIfAny(stored.Old)
	value, err := c.decodeIfAny(stored.New)
	if err = cmp.Or(oldErr, err); err != nil {
		return Revision[T]{}, err
	}
	return Revision[T]{stored.Version, stored.Time, stored.By, stored.Old.Key, old, value, stored.Old.Meta, stored.New.Meta}, nil
}

func (c *Collection[T]) decodeIfAny(stored protocol.Row) (*T, error) {
	if stored.Value == nil {
		return nil, nil
	} else if !json.Valid(stored.Value) {
		return nil, protocol.Errorf(protocol.Failed, "another program has stored row %q in %q as what is not JSON: purge its history to get past it", stored.Key, c.name)
	}
	row, err := c.decode(stored)
	return &row.Value, err
}
