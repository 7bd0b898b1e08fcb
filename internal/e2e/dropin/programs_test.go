package dropin

import (
	"database/sql"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const schema = `
	CREATE TABLE parent(id INTEGER PRIMARY KEY, name TEXT UNIQUE COLLATE NOCASE, born DATETIME, good BOOLEAN, data BLOB, size REAL CHECK(size < 90));
	CREATE TABLE child(id INTEGER PRIMARY KEY AUTOINCREMENT, parent REFERENCES parent ON DELETE CASCADE, note VARCHAR(9) NOT NULL DEFAULT 'x');
	CREATE TABLE late(id INTEGER PRIMARY KEY, parent REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE pairs(k, v, PRIMARY KEY(k)) WITHOUT ROWID;
	CREATE TABLE audit(what, seen);
	CREATE VIEW names AS SELECT id, name FROM parent;
	CREATE TRIGGER renamed INSTEAD OF UPDATE ON names BEGIN UPDATE parent SET name = new.name WHERE id = old.id; END;
	CREATE TRIGGER counted AFTER INSERT ON child BEGIN
		UPDATE audit SET seen = seen + 1 WHERE what = new.parent;
		INSERT INTO audit SELECT new.parent, 1 WHERE changes() = 0;
	END;
	CREATE TRIGGER audited BEFORE INSERT ON pairs BEGIN
		INSERT INTO audit VALUES(new.k, changes());
		SELECT CASE new.v WHEN 0 THEN RAISE(FAIL, 'zero') WHEN 1 THEN RAISE(ABORT, 'one') WHEN 2 THEN RAISE(ROLLBACK, 'two') WHEN 3 THEN RAISE(IGNORE) END;
	END;`

// In a statement, # stands for a small number, {a|b} for one of its parts, and ? for an argument.
var statements = []string{
	`INSERT {|OR FAIL|OR IGNORE|OR REPLACE|OR ROLLBACK|OR ABORT} INTO parent(id, name) VALUES(#, 'n#'), (#, 'N#'), (#, NULL) {||RETURNING id, name}`,
	`INSERT INTO parent(name, born, good, data, size) VALUES(?, ?, ?, ?, ?) {|RETURNING *|RETURNING born, good, size + 1}`,
	`INSERT INTO parent(id, name) VALUES(#, :name) ON CONFLICT(id) DO UPDATE SET name = :name || @more`,
	`INSERT INTO child(parent) VALUES({#|last_insert_rowid()|?})`,
	`INSERT INTO late(parent) VALUES(#)`,
	`INSERT {|OR FAIL} INTO pairs VALUES(#, #), (#, #)`,
	`INSERT INTO audit VALUES(changes(), total_changes())`,
	`UPDATE {|OR FAIL} parent SET size = id * 15 WHERE id > # {|RETURNING size}`,
	`UPDATE names SET name = 'v#' WHERE id = #`,
	`WITH n(i) AS (VALUES(#)) UPDATE child SET note = {NULL|'y'|abs(-9223372036854775808)} WHERE id IN n`,
	`DELETE FROM {parent|child|late|pairs} {WHERE rowid = #|WHERE 0|}`,
	`DELETE FROM late WHERE parent NOT IN (SELECT id FROM parent)`,
	`SELECT * FROM {parent|child|names|pairs|extra|temp.scratch} ORDER BY 1`,
	`SELECT changes(), total_changes(), last_insert_rowid()`,
	`SELECT ?, typeof(?2), ?1 {|/* a comment */|;|; -- a comment|;;}`,
	`SELECT name FROM parent WHERE name LIKE 'n%' ORDER BY id`,
	`{;|-- nothing|/* nothing */ ;|SELEC 1|SELECT 'open}`,
	`{BEGIN|BEGIN IMMEDIATE|BEGIN DEFERRED TRANSACTION|COMMIT|COMMIT|END|ROLLBACK}`,
	`{SAVEPOINT|SAVEPOINT|RELEASE|RELEASE SAVEPOINT|ROLLBACK TO} {a|A|b}`,
	`INSERT INTO audit VALUES(?, 1); INSERT INTO parent(id) VALUES(?); {SELECT count(*) FROM audit|DELETE FROM audit WHERE seen = ?|-- done}`,
	`{CREATE TABLE extra(a, b DATE) -- why|CREATE TABLE IF NOT EXISTS extra AS SELECT id, born FROM parent|DROP TABLE extra|DROP TABLE IF EXISTS extra}`,
	`{ALTER TABLE extra ADD COLUMN c# DEFAULT #|CREATE UNIQUE INDEX i# ON audit(what)|DROP INDEX i#|INSERT INTO extra DEFAULT VALUES}`,
	`{CREATE TEMP TABLE scratch(a)|INSERT INTO scratch VALUES(#)|DROP TABLE scratch}`,
	`PRAGMA {foreign_keys|defer_foreign_keys|recursive_triggers|ignore_check_constraints}{| = ON| = 0}`,
	`PRAGMA query_only{| = 1| = 0| = OFF| = false}`,
	`PRAGMA {busy_timeout|user_version|application_id|cache_size}{| = #|(#0)}`,
	`PRAGMA {table_info(parent)|foreign_key_check|integrity_check|auto_vacuum|secure_delete|locking_mode|encoding}`,
	`{VACUUM; REPLACE INTO audit(rowid) VALUES(1)|REINDEX parent|ANALYZE parent|EXPLAIN QUERY PLAN DELETE FROM audit}`,
}

var settings = []string{
	"_fk=1", "_foreign_keys=on", "_busy_timeout=250", "_loc=UTC", "_cslike=1", "_recursive_triggers=1", "_cache_size=-100",
	"_journal_mode=WAL", "_sync=OFF", "_secure_delete=on", "_auto_vacuum=full", "cache=private",
}

var values = []any{
	nil, 1, 2, 3, 4.5, "", "text", "a\x00b", []byte{}, []byte{0, 255}, true,
	time.Date(2020, 2, 3, 4, 5, 6, 7, time.FixedZone("", 3600)), "2021-03-04", "no date",
}

type way int

const (
	byExec way = iota
	byQuery
	byPreparedExec
	byPreparedQuery
	// The rest have no statement.
	begin
	beginReadOnly
	commit
	rollback
)

type step struct {
	way  way
	text string
	args []any
}

type program struct {
	settings string
	steps    []step
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func newProgram(seed uint64, steps int) program {
	random := rand.New(rand.NewPCG(seed, 0))
	p := program{settings: pick(random, settings) + "&" + pick(random, settings) + "&" + pick(random, settings[:3])}
	for range steps {
		if random.IntN(8) == 0 {
			p.steps = append(p.steps, step{way: begin + way(random.IntN(4))})
			continue
		}
		s := step{way: pick(random, []way{byExec, byExec, byQuery, byQuery, byPreparedExec, byPreparedQuery}), text: fillIn(random, pick(random, statements))}
		if strings.HasPrefix(s.text, "PRAGMA") || strings.HasPrefix(s.text, "VACUUM") || !strings.ContainsAny(s.text, "ABCDE") {
			// go-sqlite3 runs a pragma as it prepares it, and cannot run what is empty. VACUUM
			// leaves the count of the schema's rows as the last rowid, so an insert must follow.
			s.way %= 2
		}
		for range strings.Count(s.text, "?") + pick(random, []int{0, 0, 0, 0, 0, 0, 1, -1}) {
			s.args = append(s.args, pick(random, values))
		}
		if strings.Contains(s.text, ":name") {
			s.args = append(s.args, sql.Named("more", "!"), sql.Named(pick(random, []string{"name", "name", "other"}), pick(random, values)))
		}
		p.steps = append(p.steps, s)
	}
	return p
}

func fillIn(random *rand.Rand, text string) string {
	for strings.Contains(text, "{") {
		before, rest, _ := strings.Cut(text, "{")
		choices, after, _ := strings.Cut(rest, "}")
		text = before + pick(random, strings.Split(choices, "|")) + after
	}
	for strings.Contains(text, "#") {
		text = strings.Replace(text, "#", strconv.Itoa(random.IntN(9)), 1)
	}
	return text
}
