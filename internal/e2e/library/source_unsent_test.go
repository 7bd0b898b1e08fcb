package library

import (
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/hostdtest"
)

// unsent counts the warnings so far of writes to the collection items.
func (w warningLines) unsent() (count int) {
	for len(w) > 0 {
		if line := <-w; strings.Contains(line, `items\" is loaded on demand`) && strings.Contains(line, "hostd.put") {
			count++
		}
	}
	return count
}

func TestAWriteToAnOnDemandCollectionIsAcceptedWithOneWarning(t *testing.T) {
	g, _, _, _ := sourced(t)
	ctx := t.Context()
	for name, write := range map[string]func(*hostd.DB){
		"put":    func(db *hostd.DB) { must(rows(db, "items").Put(ctx, "a", raw(`{}`)))(t) },
		"delete": func(db *hostd.DB) { must(db.Commit(ctx, []hostd.Op{hostd.Delete("items", "a")}))(t) },
		"send": func(db *hostd.DB) {
			must(db.Send(ctx, []hostd.Op{hostd.Put("other", "a", raw(`{}`)), hostd.Put("items", "a", raw(`{}`))}).Wait())(t)
		},
	} {
		warnings := make(warningLines, 100)
		db := g.Open(warnings.option())
		write(db)
		first := warnings.unsent()
		write(db)
		check(t, db.Close())
		if later := warnings.unsent(); first != 1 || later != 0 {
			t.Errorf("%s: %d warnings at first, and %d later", name, first, later)
		}
	}
}

func TestAWriterIsWarnedOnceItsCollectionHasBecomeOnDemand(t *testing.T) {
	g, ctx := hostdtest.New(t), t.Context()
	staying, leaving := make(warningLines, 100), make(warningLines, 100)
	writers := []*hostd.DB{g.Open(staying.option()), g.Open(leaving.option())}
	write := func() {
		for _, db := range writers {
			must(rows(db, "items").Put(ctx, "a", raw(`{}`)))(t)
		}
	}
	write()
	must(rows(g.Open(), "items").RegisterSource(ctx, newFakeSource()))(t)
	write()
	check(t, writers[1].Close())
	wantJSON(t, leaving.unsent(), "1")
	if line := receive(t, staying); !strings.Contains(line, "never sent") {
		t.Error(line)
	}
}

func TestFeedsTruncatesAndOtherWritesBringNoWarning(t *testing.T) {
	warnings, ctx := make(warningLines, 100), t.Context()
	db := hostdtest.New(t).Open(warnings.option())
	items := rows(db, "items")
	for range 2 {
		must(items.Put(ctx, "before", raw(`{}`)))(t)
	}
	must(items.RegisterSource(ctx, newFakeSource()))(t)
	must(items.DemandRow(ctx, "a"))(t)
	must(items.Truncate(ctx))(t)
	must(rows(db, "other").Put(ctx, "a", raw(`{}`)))(t)
	check(t, db.Close())
	wantJSON(t, warnings.unsent(), "0")
}
