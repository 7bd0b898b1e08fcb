package postgres_test

import (
	"testing"

	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/protocol"
)

// acknowledged returns a submission that was applied, and whose receipt is gone.
func acknowledged(t *testing.T, db *pgtest.Database, session protocol.Connection) protocol.Submission {
	sent := protocol.Submission{Machine: "m", Transactions: []protocol.Transaction{transaction("once", write(protocol.OpIncr, "k", ""))}}
	must(session.Send(t.Context(), sent))
	must(session.Send(t.Context(), protocol.Submission{Machine: "m", Cursor: 1}))
	same(t, db.Strings(t, "SELECT count(*)::text FROM hostd.receipts")[0], "0")
	return sent
}

// A deposed owner may thaw, and send what its successor has long since settled.
func TestALateCopyDoesNotApplyAgainOnceItsReceiptIsGone(t *testing.T) {
	db := pgtest.Parallel(t)
	session := connect(t, db.URL())
	late := acknowledged(t, db, session)
	same(t, must(session.Send(t.Context(), late))[0].Seq, 1)
	// The first release asks only for receipts, and then logs the transaction.
	if db.Try("INSERT INTO hostd.log VALUES ('s', 2, 0, 0, 'once')") == nil {
		t.Error("the log took an id twice")
	}
	db.Exec(t, "SELECT hostd.compact('s')")
	if _, err := session.Send(t.Context(), late); err == nil {
		t.Error("it was answered, though neither a receipt nor the log has it")
	}
	same(t, state(t, session), `k={"n":1}`)
}

func TestAnUpgradeForgetsTheAcknowledgementsThatAnOlderDumpLeftBehind(t *testing.T) {
	db := pgtest.Parallel(t)
	sent := acknowledged(t, db, connect(t, db.URL()))
	db.Exec(t, `DROP TRIGGER guard_schemas ON hostd.changes; DROP INDEX hostd.log_ids;
		ALTER TABLE hostd.upstream DROP revision; ALTER TABLE hostd.scopes DROP schemas; ALTER TABLE hostd.receipts DROP machine;
		SET hostd.writing = on; TRUNCATE hostd.scopes, hostd.rows, hostd.log, hostd.changes`)
	if verdicts, err := connect(t, db.URL()).Send(t.Context(), sent); err != nil || verdicts[0].Seq != 1 {
		t.Fatalf("%+v, %v", verdicts, err)
	}
}
