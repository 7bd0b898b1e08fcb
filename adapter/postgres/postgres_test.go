package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func code(err error) string {
	if err == nil {
		return "no error"
	}
	return protocol.AsError(err).Code
}

func connect(t *testing.T, url string, options ...postgres.Option) protocol.Connection {
	t.Helper()
	session, err := must(postgres.New(url, options...)).Connect(t.Context(), "s", true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	return session
}

func write(kind protocol.OpKind, key, value string) protocol.Write {
	w := protocol.Write{Kind: kind, Collection: "c", Key: key, Field: "n", By: []byte("1")}
	if value != "" {
		w.Value = []byte(value)
	}
	return w
}

func transaction(id string, writes ...protocol.Write) protocol.Transaction {
	return protocol.Transaction{ID: id, Request: []byte(id), Writes: writes}
}

// submit returns each verdict as its place in the log or its code.
func submit(t *testing.T, session protocol.Connection, all ...protocol.Transaction) string {
	t.Helper()
	var words []string
	for len(words) < len(all) {
		for _, v := range must(session.Submit(t.Context(), all[len(words):])) {
			if v.Err != nil {
				words = append(words, v.Err.Code)
			} else {
				words = append(words, fmt.Sprint(v.Seq))
			}
		}
	}
	return strings.Join(words, " ")
}

// state returns the rows, having checked them against the head's hash.
func state(t *testing.T, session protocol.Connection) string {
	t.Helper()
	var hash int64
	var all []string
	head := must(session.Snapshot(t.Context(), func(rows []protocol.RowState, _ int64) error {
		for _, row := range rows {
			hash ^= row.Hash()
			all = append(all, row.Key+"="+string(row.Value))
		}
		return nil
	}))
	if hash != head.Hash {
		t.Errorf("the rows hash to %d, and the head says %d", hash, head.Hash)
	}
	return strings.Join(all, " ")
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

var wide = protocol.Limit{Count: 1000, Bytes: 1 << 30}

func TestMachinesThatRaceShareOneSchemaAndApplyEachTransactionOnce(t *testing.T) {
	db := pgtest.Parallel(t)
	var group sync.WaitGroup
	for machine := range 4 {
		group.Go(func() {
			session := connect(t, db.URL())
			for i := range 10 {
				tx := transaction(fmt.Sprint(machine%2, "-", i), write(protocol.OpIncr, "k", ""))
				submit(t, session, tx, tx)
			}
		})
	}
	group.Wait()
	session := connect(t, db.URL())
	same(t, state(t, session), `k={"n":20}`)
	same(t, must(session.Log(t.Context(), 0, wide)).Head.Seq, 20)
}

func TestARejectionStopsOnlyWhatBuildsOnItAndIsFinal(t *testing.T) {
	session := connect(t, pgtest.Parallel(t).URL())
	guarded := write(protocol.OpPut, "a", `{}`)
	guarded.If = jsondoc.Fingerprint([]byte(`{"y":2,"x":1}`))
	insert := transaction("insert", write(protocol.OpPut, "b", `{}`), write(protocol.OpInsert, "a", `{}`))
	same(t, submit(t, session,
		transaction("first", write(protocol.OpPut, "a", `{"x":1,"y":2}`)),
		insert,
		transaction("builds", write(protocol.OpIncr, "b", "")),
		transaction("free", write(protocol.OpIncr, "c", "")),
	), "1 exists depends 2")
	same(t, submit(t, session, transaction("current", guarded), transaction("stale", guarded)), "3 version")
	same(t, submit(t, session, transaction("delete", write(protocol.OpDelete, "a", "")), insert), "4 exists")
	same(t, submit(t, session, protocol.Transaction{ID: "first", Request: []byte("other"), Writes: []protocol.Write{guarded}}), "id_reused")
	same(t, state(t, session), `c={"n":1}`)
}

func TestAConstraintOfTheOwnerRejectsOnlyItsCulprit(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	db.Exec(t, "ALTER TABLE hostd.rows ADD CHECK (key <> 'bad')")
	put := func(key string) protocol.Transaction { return transaction(key, write(protocol.OpPut, key, `{}`)) }
	same(t, submit(t, session, put("a"), put("b"), put("bad"), put("c")), "1 2 refused 3")
}

func TestDocumentsKeepTheirBytes(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	const doc = `{"z":"a\u0000 \" é\\u0000","n":9223372036854775806,"f":1.50`
	submit(t, session, transaction("1", write(protocol.OpPut, "é'", doc+"}"), write(protocol.OpIncr, "é'", "")))
	db.Exec(t, "SELECT hostd.put('s', 'c', 'sql', $1::text::json)", doc+",\n \"x\" : [ 1 ] }")
	same(t, state(t, session), "sql="+doc+`,"x":[1]} é'=`+strings.Replace(doc, "806", "807", 1)+"}")
	same(t, db.Strings(t, "SELECT hostd.doc(value)->>'z' FROM hostd.rows")[0], "a\u0001 \" é\\u0000")
}

func TestAServerProgramsTransactionIsOneEntryAndWakes(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	db.Exec(t, `SELECT hostd.write('s', 'c', '{a,b}', ARRAY['{}', '{}']::json[]);
		SELECT hostd.put('s', 'c', 'a', '{"n": 1}'); SELECT hostd.delete('s', 'c', 'b')`)
	<-session.Wake()
	page := must(session.Log(t.Context(), 0, wide))
	same(t, len(page.Transactions), 1)
	same(t, page.Transactions[0].Position, page.Head.Position)
	same(t, len(page.Transactions[0].Rows), 2)
	same(t, state(t, session), `a={"n":1}`)
	for sql, want := range map[string]string{
		"DELETE FROM hostd.rows":                                          "would reach no machine",
		"SELECT hostd.put('s', 'c', 'a', '[]')":                           "JSON object",
		"SELECT hostd.put('s', 'c', 'a', NULL)":                           "JSON object",
		"SELECT hostd.put('s', 'c', '', '{}')":                            "1 to 1,024",
		"SELECT hostd.write('s', 'c', '{a,a}', ARRAY['{}','{}']::json[])": "each key once",
	} {
		if err := db.Try(sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sql, err, want)
		}
	}
}

func TestTheLogIsPagedAndReceiptsOutliveIt(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	incr := func(id string) protocol.Transaction { return transaction(id, write(protocol.OpIncr, "k", "")) }
	submit(t, session, incr("a"), incr("b"), incr("c"), incr("d"))
	seqs := func(after int64, limit protocol.Limit) string {
		var all []int64
		for _, logged := range must(session.Log(t.Context(), after, limit)).Transactions {
			all = append(all, logged.Seq)
		}
		return fmt.Sprint(all)
	}
	same(t, seqs(1, protocol.Limit{Count: 2, Bytes: 1 << 20}), "[2 3]")
	same(t, seqs(0, protocol.Limit{Count: 9, Bytes: 300}), "[1 2]")
	same(t, db.Strings(t, "SELECT hostd.compact('s', 1)::text")[0], "3")
	same(t, seqs(0, wide), "[4]")
	same(t, submit(t, session, incr("a")), "1")
	same(t, len(must(session.Receipts(t.Context(), []string{"b", "never"}))), 1)
	same(t, state(t, session), `k={"n":4}`)
}

func TestAReadOnlyRoleReadsAndIsToldThatItCannotWrite(t *testing.T) {
	db := pgtest.Parallel(t)
	role := "reader_" + db.Name
	db.Exec(t, "CREATE ROLE "+role+" LOGIN IN ROLE pg_read_all_data")
	_, err := must(postgres.New(db.URLAs(role))).Connect(t.Context(), "s", true)
	same(t, code(err), protocol.CodeAccess)
	submit(t, connect(t, db.URL()), transaction("1", write(protocol.OpPut, "a", `{}`)))
	session := connect(t, db.URLAs(role))
	same(t, state(t, session), "a={}")
	same(t, must(session.Log(t.Context(), 0, wide)).Head.Writable, false)
	_, err = session.Submit(t.Context(), []protocol.Transaction{transaction("2", write(protocol.OpDelete, "a", ""))})
	same(t, code(err), protocol.CodeReadOnly)
}

func TestAnotherFormatIsRefusedByName(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	db.Exec(t, "UPDATE hostd.upstream SET format = 2")
	_, err := session.Submit(t.Context(), []protocol.Transaction{transaction("1", write(protocol.OpPut, "a", `{}`))})
	same(t, code(err), protocol.CodeUnsupported)
	_, err = must(postgres.New(db.URL())).Connect(t.Context(), "s", true)
	same(t, code(err), protocol.CodeUnsupported)
}

func TestASilentServerIsNoticedWhileIdle(t *testing.T) {
	db := pgtest.Parallel(t)
	connect(t, db.URL())
	proxy := db.Proxy(t)
	session := connect(t, proxy.URL, postgres.WithSilence(time.Second))
	proxy.Set(pgtest.Silent)
	<-session.Wake()
	if _, err := session.Log(t.Context(), 0, wide); err == nil || !strings.Contains(err.Error(), "silent") {
		t.Fatalf("got %v", err)
	}
}

func TestScopesShareConnections(t *testing.T) {
	db := pgtest.Parallel(t)
	upstream := must(postgres.New(db.URL()))
	for scope := range 10 {
		t.Cleanup(must(upstream.Connect(t.Context(), fmt.Sprint(scope), true)).Close)
	}
	same(t, db.Strings(t, "SELECT count(*)::text FROM pg_stat_activity WHERE application_name = 'hostd' AND datname = $1", db.Name)[0], "2")
}

func TestAPasswordIsNeverShown(t *testing.T) {
	db := pgtest.Parallel(t)
	db.Exec(t, "DROP ROLE IF EXISTS guarded; CREATE ROLE guarded LOGIN PASSWORD 'right'")
	var shown []string
	for _, url := range []string{db.URLAs("guarded:sesame"), db.URLAs("guarded") + "&password=sesame"} {
		upstream := must(postgres.New(url))
		_, err := upstream.Connect(t.Context(), "s", true)
		same(t, code(err), protocol.CodeAccess)
		shown = append(shown, fmt.Sprintf("%v %+v %#v", err, upstream, upstream))
	}
	for _, url := range []string{"postgres://u:x@sesame@h/d", "postgres://u:1/sesame@h/d", "postgres://u:%zsesame@h/d", "password='sesame", "sesame"} {
		_, err := postgres.New(url)
		if err == nil {
			t.Fatalf("%s was accepted", url)
		}
		shown = append(shown, err.Error())
	}
	if slices.ContainsFunc(shown, func(text string) bool { return strings.Contains(text, "sesame") }) {
		t.Fatal(shown)
	}
}
