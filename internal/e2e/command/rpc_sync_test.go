package command

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hostd/hostd/internal/dev/pgtest"
)

// syncing is the params of a sync with an upstream, and with further fields.
func syncing(upstream, fields string) string {
	return fmt.Sprintf(`{"upstream":%q,%s}`, upstream, fields)
}

func putOf(collection, key string) string {
	return fmt.Sprintf(`{"ops":[{"op":"put","collection":%q,"key":%q,"value":{}}]}`, collection, key)
}

// nowhere is the address of a socket that no server has.
func nowhere(t *testing.T) string { return "postgres://app@/app?host=" + t.TempDir() }

// expectAll reads as many lines as there are words. Each word must be in a line of its own, in any order.
func (r *running) expectAll(words ...string) {
	r.t.Helper()
	for len(words) > 0 {
		line := r.line()
		i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(line, word) })
		if i < 0 {
			r.t.Fatalf("the line %.500s has none of %s", line, words)
		}
		words = slices.Delete(words, i, i+1)
	}
}

func wantKeys(t *testing.T, server *pgtest.Database, want ...string) {
	t.Helper()
	if got := server.Strings(t, "SELECT key FROM hostd.rows ORDER BY key"); !slices.Equal(got, want) {
		t.Errorf("the server has the rows %q, want %q", got, want)
	}
}

func TestRPCBindsAndUnbindsInTheClientsOrderWhileOffline(t *testing.T) {
	t.Parallel()
	r, offline := joined(t, newPath(t)), nowhere(t)
	for round := range 10 {
		r.request(1, "sync", syncing(offline, `"collections":["c"],"outbox":{"count":1}`))
		r.request(2, "commit", putOf("c", "bound"))
		r.request(3, "commit", putOf("c", "too many"))
		r.request(4, "unbind", `{}`)
		r.request(5, "commit", putOf("c", "local"))
		r.request(6, "syncStatus", `{}`)
		r.expectAll(`"id":1,"result"`, `"id":2,"result"`, `"outbox_full"`, `"id":4,"result":null`, `"id":5,"result"`, `"id":6,"result":[]`, `"kind":"not_found"`)
		r.request(7, "count", `{"collection":"c"}`)
		if line := r.line(); !strings.Contains(line, `"result":2`) {
			t.Fatalf("round %d left %s", round, line)
		}
	}
	r.request(1, "sync", syncing(offline, `"collections":["c"]`))
	if rest, code := r.finish(); code != 0 || !strings.Contains(rest, `"subscription":11`) || strings.Contains(rest, "error") {
		t.Errorf("it exited with %d after %s", code, rest)
	}
}

func TestRPCSyncPassesToAnotherClientWhenItsOwnerDiesOrUnsubscribes(t *testing.T) {
	server, db := pgtest.Parallel(t), newPath(t)
	var clients []*running
	for range 3 {
		r := joined(t, db)
		r.request(1, "sync", syncing(server.URL(), `"collections":["c"]`))
		r.request(2, "waitLive", `{}`) // so the first is the owner
		r.expectAll(`"subscription":1`, `"id":2,"result":null`)
		clients = append(clients, r)
	}
	last := clients[2]
	confirm := func(key string) {
		last.request(3, "commit", putOf("c", key))
		last.request(4, "syncNow", `{}`)
		last.expectAll(`"id":3,"result"`, `"id":4,"result":null`)
	}
	unsubscribe := func(r *running) {
		r.request(5, "unsubscribe", `{"subscription":1}`)
		r.expect(`"result":null`)
	}
	clients[0].signal(syscall.SIGKILL)
	confirm("a")
	unsubscribe(clients[1])
	confirm("b")
	unsubscribe(last)
	last.request(6, "commit", putOf("c", "unsent"))
	last.request(7, "syncStatus", `{}`)
	last.expectAll(`"id":6,"result"`, `"pending":1`)
	wantKeys(t, server, "a", "b")
}

func TestRPCSyncsOnceWithTheAddressOfItsEnvironmentBeforeItExits(t *testing.T) {
	server := pgtest.Parallel(t)
	cmd := exec.Command("hostd", "--db", newPath(t), "rpc")
	cmd.Env = append(os.Environ(), "HOSTD_UPSTREAM="+server.URL())
	r := launchCommand(t, cmd)
	r.request(1, "commit", putOf("c", "a"))
	r.request(2, "syncOnce", `{"collections":["c"]}`)
	if rest, code := r.finish(); code != 0 || !strings.Contains(rest, `"state":"live"`) {
		t.Errorf("it exited with %d after %s", code, rest)
	}
	wantKeys(t, server, "a")
}

func TestRPCScopesWithOneAddressShareItsListener(t *testing.T) {
	server := pgtest.Parallel(t)
	r := joined(t, newPath(t))
	for _, name := range []string{"a", "b", "c"} {
		r.request(1, "sync", syncing(server.URL(), fmt.Sprintf(`"scope":%q,"collections":[%[1]q],"silenceMs":600000`, name)))
		r.request(2, "waitLive", fmt.Sprintf(`{"scope":%q}`, name))
		r.expectAll(`"subscription"`, `"id":2,"result":null`)
	}
	if listeners := server.Strings(t, "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"); len(listeners) != 1 {
		t.Errorf("the listeners are %q", listeners)
	}
}

func TestRPCLoadsOnDemandUntilUnsubscribed(t *testing.T) {
	server := pgtest.Parallel(t)
	full, r := joined(t, newPath(t)), joined(t, newPath(t))
	full.request(1, "commit", putOf("products", "tea"))
	full.request(2, "commit", putOf("products", "milk"))
	full.request(3, "syncOnce", syncing(server.URL(), `"scope":"catalog","collections":["products"]`))
	full.skipTo(`"state":"live"`)

	r.request(1, "sync", syncing(server.URL(), `"scope":"catalog","onDemand":["products",""]`))
	r.expect(`"kind":"invalid"`)
	r.request(2, "sync", syncing(server.URL(), `"scope":"catalog","onDemand":["products"]`))
	r.request(3, "demand", `{"collection":"products","key":"tea"}`)
	r.expectAll(`"id":2,"result"`, `"id":3,"result"`)
	r.request(4, "count", `{"collection":"products"}`)
	r.expect(`"result":1`)
	r.request(5, "unsubscribe", `{"subscription":1}`)
	r.expect(`"result":null`)
	r.request(6, "status", `{}`)
	r.expect(`"owner":null`)
}

func TestRPCRefusesABadSyncAndBindsNothing(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("hostd", "--db", newPath(t), "rpc")
	cmd.Env = append(os.Environ(), "HOSTD_UPSTREAM=")
	r, offline := launchCommand(t, cmd), nowhere(t)
	for _, bad := range [][3]string{
		{"sync", `{"collections":["c"]}`, `HOSTD_UPSTREAM`},
		{"sync", syncing("postgres://[", `"collections":["c"]`), `not a valid PostgreSQL address`},
		{"sync", syncing(offline, `"collections":["c"],"silenceMs":-1`), `silence`},
		{"sync", syncing(offline, `"collections":["c"],"page":{"count":-1}`), `negative`},
		{"sync", syncing(offline, `"collections":[""]`), `"kind":"invalid"`},
		{"sync", syncing(offline, `"collections":["c"],"onDemand":["d"]`), `not both`},
		{"sync", syncing(offline, `"scope":"new"`), `"kind":"not_found"`},
		{"syncOnce", syncing(offline, `"onDemand":["d"]`), `takes no onDemand`},
		{"unbind", `{}`, `"kind":"not_found"`},
	} {
		r.request(1, bad[0], bad[1])
		r.expect(`"id":1,"error"`, bad[2])
	}
	r.request(2, "syncStatus", `{}`)
	r.expect(`"result":[]`)
	r.request(3, "syncOnce", syncing(offline, `"collections":["c"],"timeoutMs":200`))
	r.expect(`"kind":"timeout"`)
}

func TestRPCNeitherShowsNorStoresAPassword(t *testing.T) {
	const secret = "hunter2"
	server, db := pgtest.Parallel(t), newPath(t)
	server.Exec(t, "CREATE ROLE guarded SUPERUSER LOGIN PASSWORD '"+secret+"-right'")
	t.Cleanup(func() { server.Exec(t, "DROP OWNED BY guarded CASCADE; DROP ROLE guarded") })
	r := joined(t, db, "--verbose")
	var shown strings.Builder
	until := func(word string) {
		for line := ""; !strings.Contains(line, word); shown.WriteString(line) {
			line = r.line()
		}
	}
	r.request(1, "watchSync", `{}`)
	r.request(2, "sync", syncing(server.URLAs("guarded:"+secret+"/@"), `"collections":["c"]`))
	until(`"kind":"invalid"`)
	r.request(3, "sync", fmt.Sprintf(`{"collections":%q}`, server.URLAs("guarded:"+secret)))
	until(`"kind":"invalid"`)
	r.request(4, "sync", syncing(server.URLAs("guarded:"+secret+"-wrong"), `"collections":["c"]`))
	until(`"data":{"kind":"failed","code":"access"}`)
	r.request(5, "sync", syncing(server.URLAs("guarded:"+secret+"-right"), `"collections":["c"]`))
	r.request(6, "waitLive", `{}`) // it must not hear of the earlier failure
	until(`"id":6,"result":null`)

	if err := filepath.WalkDir(filepath.Dir(db), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), secret) { // the file may have gone
				t.Errorf("%s holds the password", path)
			}
		}
		return err
	}); err != nil {
		t.Error(err)
	}
	rest, _ := r.finish()
	if all := shown.String() + rest + r.stderr.String(); strings.Contains(all, secret) {
		t.Errorf("the password is in:\n%s", all)
	}
}
