package postgres_test

import (
	"encoding/json"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

func TestTheManualsSyncAndDemandWork(t *testing.T) {
	type Todo struct{ Title string }
	type Product struct{ Price int }
	succeeds := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := pgtest.Start(t).Database(t)
	ctx, address := t.Context(), server.URL()
	t.Chdir(t.TempDir())

	upstream, err := postgres.New(address) // hostd/adapter/postgres
	succeeds(err)
	db, err := hostd.Open(ctx, "app.db", hostd.WithSync(hostd.SyncConfig{
		Upstream: upstream, Collections: []string{"todos", "notes"},
	}))
	succeeds(err)
	defer db.Close()
	todos := hostd.NewCollection[Todo](db, "todos")
	receipt, err := todos.Put(ctx, "a", Todo{Title: "milk"}) // visible and durable, also offline
	succeeds(err)
	err = db.WaitConfirmed(ctx, receipt.Version) // the server has it
	succeeds(err)

	server.Exec(t, `SELECT hostd.put('catalog', 'products', 'sencha', '{"price":7}');
		CREATE FUNCTION public.total(args jsonb) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM hostd.rows';
		INSERT INTO hostd.queries (name, function) VALUES ('total', 'public.total')`)
	{
		products := hostd.NewCollection[Product](db, "products")
		_, err := products.RegisterSource(ctx, upstream.Source(db, "catalog"))
		succeeds(err)
		lease, err := products.Demand(ctx, hostd.Query{Where: "price < 10"})
		succeeds(err)
		defer lease.Release()
		if row, err := products.Get(ctx, "sencha"); err != nil || row.Value.Price != 7 {
			t.Errorf("the demand loaded %+v, %v", row, err)
		}
		results, err := products.Ask(ctx, hostd.RemoteQuery{Name: "total", Args: json.RawMessage(`{"kind":"tea"}`)})
		succeeds(err)
		for result, err := range results {
			if succeeds(err); string(result.Value) != "2" {
				t.Errorf("the total is %+v", result)
			}
			break
		}
	}
}
