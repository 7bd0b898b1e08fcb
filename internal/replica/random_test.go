package replica_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

var deployments = flag.Int("deployments", 6, "how many seeds TestRandomDeployments runs")

// Three machines write, migrate, sync and settle what is blocked, in a random order. Every
// second seed has them in strict order, and every third restores the server now and then.
func TestRandomDeployments(t *testing.T) {
	for seed := range uint64(*deployments) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { deploy(t, seed) })
	}
}

// Each row has its schema version in v. Each increment has a field of its own, so it must end as 1.
type tally = map[string]int64

type deployment struct {
	*testing.T
	random   *rand.Rand
	server   *pgtest.Database
	machines []machine
	programs []int64           // the version that each machine's program writes
	owed     map[string]string // by commit id, the increments that must arrive
	strict   bool
	trace    []string
}

func (d *deployment) note(format string, args ...any) {
	d.trace = append(d.trace, fmt.Sprintf(format, args...))
}

// start is a start of the program, which is upgraded if the rows are newer.
func (d *deployment) start(i int) {
	m := d.machines[i]
	d.programs[i] = max(d.programs[i], m.schema())
	c, to := hostd.NewCollection[tally](m.DB, "c"), d.programs[i]
	ran, err := c.Migrate(d.Context(), to, func(ctx context.Context, from int64) (ops []hostd.Op, _ error) {
		for _, row := range collect(c.All(ctx)) {
			if row.Value["v"] != from {
				row.Value = tally{"destroyed": row.Value["v"]*10 + from}
			}
			row.Value["v"] = to
			ops = append(ops, hostd.Put("c", row.Key, row.Value))
		}
		return ops, nil
	})
	if errors.Is(err, hostd.ErrSchema) && strings.Contains(err.Error(), "cannot be migrated yet") {
		d.note("%d cannot migrate to %d yet", i, to) // its writes fail until the outbox is settled
		return
	}
	check(d, err)
	if ran {
		d.note("%d migrates to %d: [%s]", i, to, m.outbox())
	}
}

func (d *deployment) write(i, step int) {
	m, key, field := d.machines[i], "k"+strconv.Itoa(d.random.IntN(3)), "i"+strconv.Itoa(step)
	op := hostd.Incr("c", key, field, 1)
	if d.random.IntN(4) == 0 {
		key = "n" + field
		op = hostd.Put("c", key, tally{"v": d.programs[i], field: 1})
	}
	receipt, err := m.Commit(d.Context(), []hostd.Op{op})
	if errors.Is(err, hostd.ErrSchema) {
		d.start(i)
		return
	}
	check(d, err)
	d.owed[receipt.ID] = field
	d.note("%d writes %s.%s at v%d", i, key, field, d.programs[i])
}

func (d *deployment) sync(i int) {
	ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
	defer cancel()
	c := config(d.server.URL())
	c.Page.Count, c.Strict = 1+d.random.IntN(6), &d.strict
	status, err := d.machines[i].SyncOnce(ctx, c)
	d.note("%d syncs: v%d [%s]", i, d.machines[i].schema(), d.machines[i].outbox())
	check(d, err)
	same(d, status.Pending, 0)
}

// decide does what the manual says about the first blocked transaction.
func (d *deployment) decide(i int) {
	m := d.machines[i]
	d.start(i)
	all := collect(m.Outbox(d.Context(), ""))
	at := slices.IndexFunc(all, func(o hostd.OutboxEntry) bool { return o.Err != nil && o.Err.Code != "depends" })
	if at < 0 {
		return
	}
	ids := []string{all[at].ID}
	if d.random.IntN(3) == 0 {
		_, err := m.RetryOutbox(d.Context(), hostd.OutboxSelection{IDs: ids})
		d.note("%d retries a %s: %v [%s]", i, all[at].Err.Code, err, m.outbox())
		return
	}
	_, err := m.DiscardOutbox(d.Context(), hostd.OutboxSelection{IDs: ids})
	d.note("%d discards a %s: %v [%s]", i, all[at].Err.Code, err, m.outbox())
	if err == nil {
		delete(d.owed, ids[0])
	}
}

// inspect checks the server's rows, and returns the increments that they have.
func (d *deployment) inspect() map[string]bool {
	found := map[string]bool{}
	for _, text := range d.server.Strings(d, `SELECT (value::jsonb || jsonb_build_object('want', schemas #> '{c,version}'))::text FROM hostd.rows JOIN hostd.scopes USING (scope)`) {
		var row tally
		check(d, json.Unmarshal([]byte(text), &row))
		if row["v"] != row["want"] || row["destroyed"] != 0 {
			d.Fatalf("migrated twice or never: %s", text)
		}
		for field, n := range row {
			if found[field] = true; field[0] == 'i' && n != 1 {
				d.Fatalf("applied twice: %s", text)
			}
		}
	}
	return found
}

func deploy(t *testing.T, seed uint64) {
	d := &deployment{T: t, random: rand.New(rand.NewPCG(seed, 0)), server: pgtest.Parallel(t), programs: []int64{1, 1, 1}, owed: map[string]string{}, strict: seed%2 == 1}
	defer func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(d.trace, "\n"))
		}
	}()
	for i := range 3 {
		d.machines = append(d.machines, newMachine(t))
		if d.start(i); i == 0 {
			d.machines[0].commit(put("k0", `{"v":1}`), put("k1", `{"v":1}`), put("k2", `{"v":1}`))
		}
		d.sync(i)
	}
	var restore func()
	for step := range 60 {
		switch i, n := d.random.IntN(3), d.random.IntN(100); {
		case n < 35:
			d.write(i, step)
		case n < 65:
			d.sync(i)
			d.inspect()
		case n < 75:
			d.programs[i] = min(d.programs[i]+1, 3)
			d.start(i)
		case n < 90:
			d.decide(i)
		case n < 94:
			d.note("compact")
			d.server.Exec(t, "SELECT hostd.compact('default')")
		case seed%3 != 2:
		case restore == nil:
			d.note("dump")
			restore = d.server.Dump(t)
		default:
			d.note("restore")
			restore()
			restore = nil
			clear(d.owed)
		}
	}
	for quiet, round := 0, 0; quiet < 3; round++ {
		if round > 90 {
			t.Fatal("the outboxes never drain")
		}
		i := round % 3
		d.sync(i)
		d.start(i)
		if quiet++; d.machines[i].outbox() != "" {
			quiet = 0
			for range 12 {
				d.decide(i)
			}
			d.sync(i)
		}
		d.inspect()
	}
	found := d.inspect()
	for _, field := range d.owed {
		if !found[field] {
			t.Errorf("%s is lost", field)
		}
	}
	for i, m := range d.machines {
		d.sync(i)
		same(t, m.rows(), serverRows(t, d.server))
		var left int
		check(t, m.file().QueryRow(`SELECT abs(entries) + abs(blocked) + abs(bytes) + abs(adopted) + abs(aside)
			+ (SELECT count(*) FROM hostd_outbox_rows) + (SELECT count(*) FROM hostd_confirmed) FROM hostd_scopes`).Scan(&left))
		same(t, left, 0)
	}
}
