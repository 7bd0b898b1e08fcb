package postgres_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

type onDemand struct {
	*hostd.Collection[json.RawMessage]
	t      *testing.T
	ctx    context.Context
	server *pgtest.Database
	group  *hostdtest.Group
	db     *hostd.DB
	owner  *hostd.Registration
}

// newOnDemand serves the rows k0 to k9, each with n as its digit, to a member that has no source itself.
func newOnDemand(t *testing.T) *onDemand {
	d := &onDemand{t: t, server: pgtest.Parallel(t), group: hostdtest.New(t)}
	var cancel context.CancelFunc
	d.ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	connect(t, d.server.URL())
	d.server.Exec(t, "SELECT hostd.put('s', 'c', 'k' || i, json_build_object('n', i)) FROM generate_series(0, 9) i")
	d.db = d.group.Open()
	d.Collection = hostd.NewCollection[json.RawMessage](d.db, "c")
	d.register()
	return d
}

func (d *onDemand) register() {
	db := d.group.Open()
	d.owner = must(hostd.NewCollection[json.RawMessage](db, "c").RegisterSource(d.ctx, must(postgres.New(d.server.URL())).Source(db, "s")))
}

func (d *onDemand) set(key string, n int) {
	d.server.Exec(d.t, "SELECT hostd.put('s', 'c', $1, json_build_object('n', $2::int))", key, n)
}

func (d *onDemand) rows() string {
	var all []string
	for row, err := range d.All(d.ctx) {
		all = append(all, must(row, err).Key+"="+strings.Trim(string(row.Value), `{"n:}`))
	}
	return strings.Join(all, " ")
}

// becomes waits until the local collection is exactly want.
func (d *onDemand) becomes(want string) {
	d.t.Helper()
	commits := d.db.Watch(d.ctx)
	got := d.rows()
	if got == want {
		return
	}
	for _, err := range commits {
		if err != nil {
			d.t.Fatalf("%v: got %s, want %s", err, got, want)
		}
		if got = d.rows(); got == want {
			return
		}
	}
}

func TestOnlyWhatIsInDemandIsLoadedAndItIsKeptCurrent(t *testing.T) {
	d := newOnDemand(t)
	low := must(d.Demand(d.ctx, hostd.Query{Where: "n < 2"}))
	same(t, d.rows(), "k0=0 k1=1")
	must(d.DemandRow(d.ctx, "k1"))
	must(d.DemandRow(d.ctx, "later"))
	d.set("k0", 50) // stops matching
	d.set("k1", 51) // stops matching, but is wanted by its key
	d.set("k7", -1)
	d.set("later", 52)
	d.becomes("k1=51 k7=-1 later=52")
	d.server.Exec(t, `SELECT hostd.delete('s', 'c', 'later'), hostd.put('s', 'c', 'k8', '{"n":0}'); SELECT hostd.compact('s')`)
	d.becomes("k1=51 k7=-1 k8=0")
	low.Release()
	d.becomes("k1=51")
}

func TestOverlappingSubsetsAndLimitsFollowRandomChanges(t *testing.T) {
	d := newOnDemand(t)
	must(d.Demand(d.ctx, hostd.Query{Where: "n >= 0", OrderBy: "n desc", Limit: new(3)}))
	must(d.Demand(d.ctx, hostd.Query{Where: "n < 9", Limit: new(2)}))
	must(d.Demand(d.ctx, hostd.Query{Where: "n in (4, 8)"}))
	random := rand.New(rand.NewPCG(3, 4))
	for range 25 {
		if key := fmt.Sprint("k", random.IntN(10)); random.IntN(4) == 0 {
			d.server.Exec(t, "SELECT hostd.delete('s', 'c', $1)", key)
		} else {
			d.set(key, random.IntN(14)-2)
		}
		d.becomes(strings.Join(d.server.Strings(t, `WITH r AS (SELECT key, (value ->> 'n')::int AS n FROM hostd.rows)
			SELECT key || '=' || n FROM ((SELECT * FROM r WHERE n >= 0 ORDER BY n DESC, key LIMIT 3)
			UNION (SELECT * FROM r WHERE n < 9 ORDER BY key LIMIT 2) UNION SELECT * FROM r WHERE n IN (4, 8)) u ORDER BY key`), " "))
	}
}

func TestANewOwnerPutsStaleRowsRightWithoutClearingTheRest(t *testing.T) {
	d := newOnDemand(t)
	must(d.Demand(d.ctx, hostd.Query{Where: "n < 3"}))
	d.owner.Close()
	before := must(d.Get(d.ctx, "k0")).Version
	d.server.Exec(t, "SELECT hostd.delete('s', 'c', 'k1')")
	d.set("k2", -2)
	d.set("k5", 1)
	d.register()
	d.becomes("k0=0 k2=-2 k5=1")
	same(t, must(d.Get(d.ctx, "k0")).Version, before)
	d.set("k0", 7)
	d.becomes("k2=-2 k5=1")
}

func TestARestoredServerIsFollowedOnDemand(t *testing.T) {
	d := newOnDemand(t)
	restore := d.server.Dump(t)
	d.set("k0", 1)
	must(d.Demand(d.ctx, hostd.Query{Where: "n < 2"}))
	restore()
	d.server.Exec(t, `SELECT hostd.put('s', 'c', 'k1', '{"n":-1}')`)
	d.becomes("k0=0 k1=-1")
}

func TestRemoteQueriesCallOnlyNamedFunctionsAndRunAgain(t *testing.T) {
	d := newOnDemand(t)
	d.server.Exec(t, `
		CREATE FUNCTION "Above"(args jsonb) RETURNS TABLE (key text, value json) LANGUAGE sql AS
			$$ SELECT key, value FROM hostd.rows WHERE hostd.doc(value) -> 'n' > args -> 'n' ORDER BY key $$;
		CREATE FUNCTION total(json) RETURNS bigint LANGUAGE sql AS $$ SELECT count(*) FROM hostd.rows $$;
		CREATE FUNCTION writes(json) RETURNS bigint LANGUAGE sql AS $$ SELECT hostd.delete('s', 'c', 'k0') $$;
		INSERT INTO hostd.queries VALUES ('above', '"Above"'), ('count', 'public.total'), ('writes', 'writes')`)
	ask := func(name string) func() hostd.RemoteResult {
		next, stop := iter.Pull2(must(d.Ask(d.ctx, hostd.RemoteQuery{Name: name, Args: []byte(`{"n":8}`)})))
		t.Cleanup(stop)
		return func() hostd.RemoteResult {
			result, err, _ := next()
			return must(result, err)
		}
	}
	above, count := ask("above"), ask("count")
	same(t, string(above().Value), `[{"key":"k9","value":{"n":9}}]`)
	same(t, string(count().Value), `10`)
	d.set("new", 20)
	same(t, string(above().Value), `[{"key":"k9","value":{"n":9}},{"key":"new","value":{"n":20}}]`)
	same(t, string(count().Value), `11`)
	for name, want := range map[string]string{"total": "no query", "writes": "read-only"} {
		if err := ask(name)().Err; !errors.Is(err, hostd.ErrSource) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLoadingOnDemandCostsNeitherSideItsRows(t *testing.T) {
	d := newOnDemand(t)
	upstream := must(postgres.New(d.server.URL()))
	_, err := d.db.SyncOnce(d.ctx, hostd.SyncConfig{Scope: "s", Upstream: upstream, Collections: []string{"c"}})
	same(t, errors.Is(err, hostd.ErrConflict), true)

	own := hostd.NewCollection[json.RawMessage](d.db, "own")
	must(own.Put(d.ctx, "k", json.RawMessage(`{}`)))
	must(own.RegisterSource(d.ctx, upstream.Source(d.db, "s")))
	refused := func(s hostd.SourceStatus) bool { return strings.Contains(s.LastError, "rows of its own") }
	for !slices.ContainsFunc(must(d.db.Status(d.ctx)).Sources, refused) {
		time.Sleep(10 * time.Millisecond) // a source's status has no stream
	}
	must(own.Get(d.ctx, "k"))
}
