package replica_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/internal/dev/pgtest"
)

// onBadRow has the server run a statement before it stores the row "bad".
func onBadRow(t *testing.T, server *pgtest.Database, statement string) {
	server.Exec(t, `CREATE OR REPLACE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.key = 'bad' THEN `+statement+`; END IF; RETURN NEW; END $$;
		CREATE OR REPLACE TRIGGER own BEFORE INSERT ON hostd.rows FOR EACH ROW EXECUTE FUNCTION own()`)
}

func TestEveryKindOfRefusalBlocksOneCommitAndTheRestGoOn(t *testing.T) {
	server := pgtest.Parallel(t)
	synced(t, server.URL())
	role := "app_" + server.Name
	server.Exec(t, fmt.Sprintf(`CREATE TABLE private(v int); CREATE ROLE %s LOGIN; GRANT USAGE ON SCHEMA hostd TO %[1]s; GRANT ALL ON ALL TABLES IN SCHEMA hostd TO %[1]s`, role))
	m, sent := synced(t, server.URLAs(role)), 0
	refused := func(why string) {
		t.Helper()
		m.commit(put("bad", `{}`))
		m.commit(hostd.Incr("c", "good", "n", 1))
		m.once(server.URLAs(role))
		sent++
		same(t, why+": "+m.outbox()+" "+serverRows(t, server), fmt.Sprintf(`%s: refused good={"n":%d}`, why, sent))
		must(m.DiscardOutbox(t.Context(), allBlocked))
	}
	for _, code := range []string{"P0001", "45000", "U0001", "55000", "42501", "42703", "0A000", "40002", "44000"} {
		onBadRow(t, server, `RAISE 'no' USING ERRCODE = '`+code+`'`)
		refused(code)
	}
	for _, statement := range []string{"PERFORM 1 / 0", "PERFORM FROM missing", "INSERT INTO private VALUES (1)"} {
		onBadRow(t, server, statement)
		refused(statement)
	}
	server.Exec(t, `DROP TRIGGER own ON hostd.rows; CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = '45000'; END $$;
		CREATE CONSTRAINT TRIGGER own AFTER INSERT ON hostd.rows INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.key = 'bad') EXECUTE FUNCTION late()`)
	refused("a deferred trigger")
	server.Exec(t, `DROP TRIGGER own ON hostd.rows; ALTER TABLE hostd.rows ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON hostd.rows USING (true) WITH CHECK (key <> 'bad')`)
	refused("a policy")
}

func TestTroubleThatMayPassBlocksNothing(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	server.Exec(t, "CREATE SEQUENCE tries")
	onBadRow(t, server, `CASE nextval('tries') WHEN 1 THEN RAISE deadlock_detected; WHEN 2 THEN RAISE disk_full; WHEN 3 THEN RAISE lock_not_available; ELSE END CASE`)
	m.commit(put("bad", `{}`))
	m.once(server.URL())
	same(t, m.outbox()+serverRows(t, server), "bad={}")
}

func TestInStrictOrderNothingPassesABlockedCommit(t *testing.T) {
	for name, culprit := range map[string]hostd.Op{"refused": put("bad", `{}`), "exists": hostd.Insert("c", "taken", raw(`{}`))} {
		t.Run(name, func(t *testing.T) {
			server := pgtest.Parallel(t)
			m, strict := newMachine(t), config(server.URL())
			strict.Strict = new(true)
			must(m.SyncOnce(t.Context(), strict))
			onBadRow(t, server, `RAISE 'no'`)
			server.Exec(t, `SELECT hostd.put('default', 'c', 'taken', '{}')`)
			m.commit(put("1", `{}`))
			blocked := m.commit(culprit)
			m.commit(put("2", `{}`))
			m.once(server.URL())
			m.commit(put("3", `{}`))
			same(t, m.once(server.URL()).Strict, true)
			same(t, m.outbox(), name+" depends depends")
			same(t, serverRows(t, server), "1={} taken={}")
			if strict.Strict = new(false); name == "exists" {
				must(m.SyncOnce(t.Context(), strict))
				same(t, m.outbox(), name)
			} else {
				must(m.DiscardOutbox(t.Context(), hostd.OutboxSelection{IDs: []string{blocked.ID}}))
				m.once(server.URL())
			}
			same(t, serverRows(t, server), "1={} 2={} 3={} taken={}")
		})
	}
}

func TestASubmitThatNeedsLongerThanTheSilenceGetsItInTheEnd(t *testing.T) {
	server := pgtest.Parallel(t)
	m := synced(t, server.URL())
	// The server gives up as soon as its client has, so only a patient one gets through.
	server.Exec(t, "ALTER DATABASE "+server.Name+" SET client_connection_check_interval = '50ms'")
	onBadRow(t, server, "PERFORM pg_sleep(2)")
	m.commit(put("bad", `{}`))
	impatient := config(server.URL())
	impatient.Upstream = must(postgres.New(server.URL(), postgres.WithSilence(700*time.Millisecond)))
	must(m.SyncOnce(t.Context(), impatient))
	same(t, m.outbox()+serverRows(t, server), "bad={}")
}
