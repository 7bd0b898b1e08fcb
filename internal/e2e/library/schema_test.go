package library

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// bump is a migration that leaves a mark for each time that it is applied.
func bump(db *hostd.DB) hostd.Migration {
	return func(ctx context.Context, _ int64) (ops []hostd.Op, _ error) {
		for row, err := range rows(db, "c").All(ctx) {
			if err != nil {
				return nil, err
			}
			ops = append(ops, hostd.Incr("c", row.Key, "n", 1))
		}
		return ops, nil
	}
}

var _ = program("migrate", func(ctx context.Context, db *hostd.DB, args []string) error {
	if _, err := rows(db, "start").Wait(ctx, ""); err != nil {
		return err
	}
	ran := false
	migrated, err := rows(db, "c").Migrate(ctx, 2, func(ctx context.Context, from int64) ([]hostd.Op, error) {
		if ran = true; len(args) > 0 {
			fmt.Println("inside")
			<-ctx.Done()
		}
		return bump(db)(ctx, from)
	})
	fmt.Println(ran, migrated)
	return err
})

func TestMigrationRunsOnceHoweverManyStartTogetherOrDieInIt(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	must(rows(db, "c").Put(t.Context(), "a", raw(`{"n":0}`)))(t)
	must(rows(db, "start").Put(t.Context(), "go", raw(`{}`)))(t)
	doomed := g.Spawn(hostdtest.Run("migrate", "hang"))
	doomed.Line()
	var rivals []*hostdtest.Process
	for range 5 {
		rivals = append(rivals, g.Spawn(hostdtest.Run("migrate")))
	}
	doomed.Kill()
	outcomes := map[string]int{}
	for _, p := range rivals {
		outcomes[p.Line()]++
		check(t, p.Wait())
	}
	wantJSON(t, outcomes, `{"false false":4,"true true":1}`)
	wantJSON(t, must(rows(db, "c").Get(t.Context(), "a"))(t).Value, `{"n":1}`)
}

func TestMemberOnALowerVersionCanReadButNotWrite(t *testing.T) {
	eachMode(t, func(t *testing.T, g *hostdtest.Group, old *hostd.DB) {
		ctx, c, other := t.Context(), rows(old, "c"), rows(old, "other")
		must(c.Migrate(ctx, 1, nil))(t)
		must(other.Migrate(ctx, 7, nil))(t)
		must(c.Put(ctx, "a", raw(`{"n":0}`)))(t)
		next := pull(t, c.Live(ctx, hostd.Query{}))
		next()

		newer := g.Open()
		must(rows(newer, "c").Migrate(ctx, 2, bump(newer)))(t)
		wantJSON(t, next().Diffs[0].Value, `{"n":1}`)
		_, err := c.Put(ctx, "a", raw(`{}`))
		wantError(t, err, hostd.ErrSchema, "schema version 2", "version 1", "upgrade")
		_, err = old.Commit(ctx, []hostd.Op{hostd.Put("other", "x", raw(`{}`)), hostd.DeleteWhere("c", "true")})
		wantError(t, err, hostd.ErrSchema)
		_, err = c.Migrate(ctx, 1, nil)
		wantError(t, err, hostd.ErrSchema, "upgrade")

		must(other.Insert(ctx, "x", raw(`{}`)))(t)
		must(rows(newer, "c").Incr(ctx, "a", "n", 1))(t)
		wantJSON(t, must(c.Get(ctx, "a"))(t).Value, `{"n":2}`)
		wantJSON(t, must(other.Schema(ctx))(t), `7`)
	})
}

func TestMissingOrFailedMigrationChangesNothing(t *testing.T) {
	g := hostdtest.New(t)
	db := g.Open()
	ctx, c := t.Context(), rows(db, "c")
	must(c.Put(ctx, "a", raw(`{"n":0}`)))(t)
	must(c.Migrate(ctx, 1, nil))(t)
	before := must(c.Page(ctx, hostd.Query{}))(t)

	_, err := c.Migrate(ctx, 2, nil)
	wantError(t, err, hostd.ErrSchema, "no migration")
	own := errors.New("own")
	_, err = c.Migrate(ctx, 2, func(context.Context, int64) ([]hostd.Op, error) { return nil, own })
	wantError(t, err, own)
	_, err = c.Migrate(ctx, 2, func(context.Context, int64) ([]hostd.Op, error) {
		return []hostd.Op{hostd.Incr("c", "a", "n", 1), hostd.Insert("c", "a", raw(`{}`))}, nil
	})
	wantError(t, err, hostd.ErrConflict, "op 2")
	_, err = rows(g.Open(hostd.ReadOnly()), "c").Migrate(ctx, 2, bump(db))
	wantError(t, err, hostd.ErrSchema)
	_, err = c.Put(ctx, "b", raw(`{}`))
	wantError(t, err, hostd.ErrSchema, "migrate")

	wantJSON(t, must(c.Page(ctx, hostd.Query{}))(t), fmt.Sprintf(`{"rows":[{"key":"a","value":{"n":0},"version":1}],"version":%d}`, before.Version))
	wantJSON(t, must(c.Schema(ctx))(t), `1`)
}
