package library

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

func TestATransactionSeesItsOwnWritesAndIsOneCommit(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, db *hostd.DB) {
		ctx, outside := t.Context(), rows(db, "c")
		putAges(t, db, 1, 2)
		must(outside.AddIndex(ctx, hostd.Index{Fields: "age"}))(t)
		next := pull(t, g.Open().Watch(ctx))
		var receipt hostd.Receipt
		check(t, db.Tx(ctx, func(tx *hostd.Tx) error {
			c := outside.In(tx)
			for row, err := range c.Query(ctx, hostd.Query{Where: "age > 0", OrderBy: "age"}) {
				check(t, err)
				receipt = must(c.Incr(ctx, row.Key, "age", 10))(t)
			}
			must(tx.Apply(ctx, hostd.Delete("c", "a"), hostd.Put("other", "k", raw(`{}`))))(t)
			wantJSON(t, must(c.Get(ctx, "b"))(t).Value, `{"age":12}`)
			wantJSON(t, must(c.Count(ctx, "age > 10"))(t), `1`)
			wantJSON(t, must(c.Page(ctx, hostd.Query{Select: "sum(age)"}))(t).Rows[0].Value, `{"sum":12}`)
			wantJSON(t, must(outside.Count(ctx, "age > 10"))(t), `0`)
			return nil
		}))
		if commit := next(); commit.Version != receipt.Version || commit.ID != receipt.ID || len(commit.Changes) != 4 {
			t.Errorf("the commit is %+v, and the receipt %+v", commit, receipt)
		}
		wantJSON(t, must(db.Receipt(ctx, receipt.ID))(t).Version, `3`)
		check(t, db.Tx(ctx, func(tx *hostd.Tx) error { _, err := outside.In(tx).Get(ctx, "b"); return err }))
		wantJSON(t, must(db.Version(ctx))(t), `3`)
	})
}

func TestATransactionThatFailsWritesNothingAndHoldsNobodyUp(t *testing.T) {
	g := hostdtest.New(t)
	db, other, own := g.Open(), g.Spawn(), errors.New("the caller's own")
	putAges(t, db, 1)
	var kept *hostd.Collection[raw]
	failing := func(ctx context.Context, fail func(tx *hostd.Tx) error) error {
		return db.Tx(ctx, func(tx *hostd.Tx) error {
			kept = rows(db, "c").In(tx)
			must(kept.Put(ctx, "lost", raw(`{}`), hostd.WithTTL(1e12)))(t)
			must(kept.AddIndex(ctx, hostd.Index{Fields: "age"}))(t)
			return fail(tx)
		})
	}
	if err := failing(t.Context(), func(*hostd.Tx) error { return own }); err != own { //nolint:errorlint // it must be just that
		t.Errorf("got %v", err)
	}
	_, err := kept.Get(t.Context(), "a")
	wantError(t, err, hostd.ErrInvalid, "has ended")

	wantError(t, failing(t.Context(), func(tx *hostd.Tx) error {
		_, err := tx.Apply(t.Context(), hostd.SQL(`SELECT 1`))
		wantError(t, err, hostd.ErrInvalid, "sql")
		_, _ = kept.Insert(t.Context(), "a", raw(`{}`))
		return nil
	}), hostd.ErrExists)

	wantError(t, failing(t.Context(), func(*hostd.Tx) error {
		_, err := rows(db, "c").Put(t.Context(), "nested", raw(`{}`))
		return err
	}), hostd.ErrInvalid, "transaction open")

	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, failing(ctx, func(*hostd.Tx) error {
		cancel()
		_, err := other.Commit(t.Context(), hostd.Put("c", "b", raw(`{}`)))
		return err
	}), context.Canceled)

	func() {
		defer func() { _ = recover() }()
		_ = failing(t.Context(), func(*hostd.Tx) error { panic("in the transaction") })
	}()
	must(rows(db, "c").Put(t.Context(), "c", raw(`{}`)))(t)
	wantJSON(t, allKeys(t, rows(db, "c")), `"a b c"`)
	wantJSON(t, must(db.Indexes(t.Context()))(t), `[]`)

	stale := hostd.WithFence(t.Context(), db.Path(), "job", 7)
	wantError(t, db.Tx(stale, func(*hostd.Tx) error { return own }), hostd.ErrFenced)
	wantError(t, failing(t.Context(), func(*hostd.Tx) error { return db.Close() }), hostd.ErrClosed)
}

func TestTransactionsOfSeveralMembersLoseNoUpdate(t *testing.T) {
	type counter struct{ N int }
	g := hostdtest.New(t)
	var running sync.WaitGroup
	for _, db := range []*hostd.DB{g.Open(), g.Open(), g.Open(hostd.WithoutBus())} {
		running.Go(func() {
			for range 30 {
				if err := db.Tx(t.Context(), func(tx *hostd.Tx) error {
					c := hostd.NewCollection[counter](db, "c").In(tx)
					row, _ := c.Get(t.Context(), "k") // it starts from zero
					_, err := c.Put(t.Context(), "k", counter{row.Value.N + 1})
					return err
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	wantJSON(t, g.WaitRow("c", "k").Value, `{"N":90}`)
}
