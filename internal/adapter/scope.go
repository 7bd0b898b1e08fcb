package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// hostd_rows holds what readers see. A synced row's confirmed value is the same,
// unless hostd_confirmed has an entry for it: so a scope is not stored twice,
// and the state hash notices a visible row that was tampered with.
//
// An outbox entry's seq is the version of its commit, or negative for a row
// that was there before the binding. Its ticket is its id upstream: random, as
// copies of a file share everything else, and ending in seq, to find it by.
const syncSchema = `
CREATE TABLE hostd_scopes(
	name TEXT PRIMARY KEY, binding INTEGER NOT NULL, upstream TEXT NOT NULL, max_count INTEGER NOT NULL, max_bytes INTEGER NOT NULL,
	identity TEXT, cursor INTEGER DEFAULT 0, hash INTEGER DEFAULT 0,
	entries INTEGER DEFAULT 0, adopted INTEGER DEFAULT 0, blocked INTEGER DEFAULT 0, bytes INTEGER DEFAULT 0, aside INTEGER DEFAULT 0,
	term INTEGER, state TEXT DEFAULT 'closed', head INTEGER, writable INTEGER, loaded INTEGER, total INTEGER,
	asked INTEGER DEFAULT 0, answered INTEGER DEFAULT 0, sent_ms INTEGER, received_ms INTEGER, error TEXT) WITHOUT ROWID;
CREATE TABLE hostd_outbox(
	seq INTEGER PRIMARY KEY, scope TEXT NOT NULL, blocked INTEGER NOT NULL, sent INTEGER NOT NULL, bytes INTEGER NOT NULL,
	created_ms INTEGER NOT NULL, ticket TEXT NOT NULL, id TEXT NOT NULL, code TEXT, message TEXT, ops TEXT NOT NULL);
CREATE INDEX hostd_outbox_order ON hostd_outbox(scope, blocked);
CREATE TABLE hostd_outbox_rows(
	collection TEXT NOT NULL, key TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY(collection, key, seq)) WITHOUT ROWID;
CREATE TABLE hostd_discarded(version INTEGER PRIMARY KEY);
CREATE TABLE hostd_confirmed(
	scope TEXT NOT NULL, collection TEXT NOT NULL, key TEXT NOT NULL, aside TEXT, value TEXT,
	PRIMARY KEY(scope, collection, key)) WITHOUT ROWID;
CREATE INDEX hostd_confirmed_aside ON hostd_confirmed(scope, aside) WHERE aside NOT NULL;
CREATE TABLE hostd_staged(
	scope TEXT NOT NULL, collection TEXT NOT NULL, key TEXT NOT NULL, plain INTEGER NOT NULL, value TEXT NOT NULL,
	PRIMARY KEY(scope, collection, key)) WITHOUT ROWID;
`

const ticketSQL = `lower(hex(randomblob(12))) || ':' || `

const scopeSQL = `SELECT name, binding, upstream, identity, cursor, hash, entries - blocked, blocked, aside, term, state, head, writable,
	loaded, total, asked, answered, sent_ms, received_ms, error,
	(SELECT json_group_array(name ORDER BY name) FROM hostd_collections WHERE scope = s.name) FROM hostd_scopes s`

func scopeOf(r record) protocol.Scope {
	when := func(i int) time.Time {
		if r[i] == nil {
			return time.Time{}
		}
		return time.UnixMilli(r.int(i)).UTC()
	}
	s := protocol.Scope{
		SyncStatus: protocol.SyncStatus{
			Scope: r.text(0), Upstream: r.text(2), Cursor: r.int(4), Pending: r.int(6), Blocked: r.int(7), KeptAside: r.int(8),
			State: protocol.SyncState(r.text(10)), Head: max(r.int(11), r.int(4)), Writable: r.int(12) != 0, Loaded: r.int(13), Total: r.int(14),
			LastSent: when(17), LastReceived: when(18), Complete: r[3] != nil && r.int(8) == 0,
		},
		Binding: r.int(1), Identity: r.text(3), Hash: r.int(5), Term: r.int(9), Asked: r.int(15), Answered: r.int(16),
	}
	_ = json.Unmarshal(r.bytes(19), &s.LastError) // NULL leaves it nil
	_ = json.Unmarshal(r.bytes(20), &s.Collections)
	return s
}

// Scope returns a synced scope.
func (c *Conn) Scope(name string) (protocol.Scope, error) {
	r, err := c.row(scopeSQL+` WHERE name = ?`, name)
	if r == nil {
		return protocol.Scope{}, cmp.Or(err, NoScope(name))
	}
	return scopeOf(r), nil
}

// NoScope is the error for a scope that is not bound.
func NoScope(name string) error {
	return protocol.Errorf(protocol.NotFound, "no collection is bound to the scope %q: `hostd sync` binds them", name)
}

// Scopes returns all synced scopes, by name.
func (c *Conn) Scopes(ctx context.Context) (scopes []protocol.Scope, err error) {
	err = c.each(ctx, scopeSQL+` ORDER BY name`, nil, func(r record) bool {
		scopes = append(scopes, scopeOf(r))
		return true
	})
	return scopes, err
}

// ScopeTx is a transaction on one synced scope.
type ScopeTx struct {
	// Stored is the scope as the transaction found it.
	Stored protocol.Scope

	tx   *Tx
	name string
}

// OnScope opens a scope that is bound.
func (tx *Tx) OnScope(name string) (*ScopeTx, error) {
	stored, err := tx.Scope(name)
	return &ScopeTx{Stored: stored, tx: tx, name: name}, err
}

// Bind adds collections to a scope, which it creates if need be, and puts the
// rows that they hold in its outbox. A part of limit that is zero stays as it is.
func (tx *Tx) Bind(scope, upstream string, collections []string, limit protocol.Limit) error {
	const defaultCount, defaultBytes = 100_000, 256 << 20
	if err := checkSyncable("scope name", scope); err != nil {
		return err
	}
	if err := tx.do(`INSERT INTO hostd_scopes(name, binding, upstream, max_count, max_bytes) VALUES(?1, random(), ?2, ?3, ?4)
		ON CONFLICT DO UPDATE SET max_count = coalesce(nullif(?5, 0), max_count), max_bytes = coalesce(nullif(?6, 0), max_bytes),
			state = iif(state IN ('failed', 'unsupported'), 'closed', state)`,
		scope, upstream, cmp.Or(int64(limit.Count), defaultCount), cmp.Or(limit.Bytes, defaultBytes), int64(limit.Count), limit.Bytes); err != nil {
		return err
	}
	for _, collection := range collections {
		switch facts, err := tx.collection(collection); {
		case err != nil:
			return err
		case facts.scope == "":
			if err := tx.adopt(scope, collection); err != nil {
				return err
			}
		case facts.scope != scope:
			return protocol.Errorf(protocol.Conflict, "the collection %q is bound to the scope %q already", collection, facts.scope)
		}
	}
	s, err := tx.OnScope(scope)
	if err != nil {
		return err
	}
	if len(s.Stored.Collections) == 0 {
		return protocol.Errorf(protocol.Invalid, "the scope %q is new: name at least one collection to sync", scope)
	}
	return s.Refresh()
}

func checkSyncable(what, text string) error {
	if strings.ContainsRune(text, 0) {
		return protocol.Errorf(protocol.Invalid, "the %s %q holds U+0000, which an upstream cannot store", what, text)
	}
	return nil
}

// adopt gives each row a transaction of its own, so that one that the upstream
// holds differently blocks no other. They do not count towards the outbox's bounds.
func (tx *Tx) adopt(scope, collection string) error {
	// What its source unloads would be deleted upstream.
	if sourced, err := tx.Sourced(collection); err != nil {
		return err
	} else if sourced.OnDemand {
		return protocol.Errorf(protocol.Conflict, "the collection %q is loaded on demand, so it cannot be synced; once its source is gone, remove its metadata entry %q", collection, OnDemandMeta)
	}
	bad, err := tx.row(`SELECT key FROM hostd_rows WHERE collection = ? AND (instr(CAST(key AS BLOB), x'00') OR NOT json_valid(value))`, collection)
	if bad != nil {
		err = cmp.Or[error](checkSyncable("key", bad.text(0)), protocol.Errorf(protocol.Invalid, "row %q of %q is not valid JSON", bad.text(0), collection))
	}
	if err := cmp.Or(err, checkSyncable("collection name", collection)); err != nil {
		return err
	}
	lowest, err := tx.row(`SELECT min(seq) FROM hostd_outbox`)
	if err != nil {
		return err
	}
	tx.syncs, tx.collections = true, nil
	below := min(lowest.int(0), 0)
	count, err := tx.exec(`INSERT INTO hostd_outbox_rows SELECT collection, key, ? - row_number() OVER (ORDER BY key DESC)
		FROM hostd_rows WHERE collection = ?`, below, collection)
	if err != nil {
		return err
	}
	return tx.doAll([]driver.Value{scope, collection, count, time.Now().UnixMilli()},
		`INSERT INTO hostd_outbox SELECT seq, ?1, 0, 0, 0, ?4, `+ticketSQL+`seq, 'row-' || lower(hex(randomblob(8))), NULL, NULL,
			'[{"op":"insert","collection":' || json_quote(collection) || ',"key":' || json_quote(key) || ',"value":' || value || ',"adopt":true}]'
			FROM hostd_outbox_rows JOIN hostd_rows USING (collection, key) WHERE collection = ?2`,
		`INSERT OR IGNORE INTO hostd_confirmed SELECT ?1, collection, key, NULL, NULL FROM hostd_rows WHERE collection = ?2`,
		`UPDATE hostd_scopes SET entries = entries + ?3, adopted = adopted + ?3 WHERE name = ?1`,
		`INSERT INTO hostd_collections(name, scope) VALUES(?2, ?1) ON CONFLICT DO UPDATE SET scope = ?1`)
}

// doAll runs statements that share numbered arguments, until one fails.
func (c *Conn) doAll(args []driver.Value, statements ...string) error {
	for _, statement := range statements {
		used := len(args)
		for used > 0 && !strings.Contains(statement, "?"+string(rune('0'+used))) {
			used--
		}
		if err := c.do(statement, args[:used]...); err != nil {
			return err
		}
	}
	return nil
}

// Unbind makes the scope's collections local again, with the rows that they
// show, and forgets its upstream and its outbox.
func (s *ScopeTx) Unbind() error {
	clear(s.tx.collections)
	return s.tx.doAll([]driver.Value{s.name},
		`INSERT OR IGNORE INTO hostd_discarded SELECT seq FROM hostd_outbox WHERE scope = ?1 AND seq > 0`,
		`DELETE FROM hostd_outbox_rows WHERE collection IN (SELECT name FROM hostd_collections WHERE scope = ?1)`,
		`DELETE FROM hostd_outbox WHERE scope = ?1`,
		`DELETE FROM hostd_confirmed WHERE scope = ?1`,
		`DELETE FROM hostd_staged WHERE scope = ?1`,
		`UPDATE hostd_collections SET scope = NULL WHERE scope = ?1`,
		`DELETE FROM hostd_scopes WHERE name = ?1`)
}

// Ask asks the scope's owner to sync now, and returns the count of such requests.
func (s *ScopeTx) Ask() (int64, error) {
	return s.Stored.Asked + 1, s.tx.do(`UPDATE hostd_scopes SET asked = asked + 1 WHERE name = ?`, s.name)
}

// Report stores the progress of the owner of term. upstream is recorded once it has proved to be the scope's.
func (s *ScopeTx) Report(term int64, upstream string, p protocol.SyncProgress) error {
	why, err := json.Marshal(p.Err)
	if err != nil {
		return err
	}
	if p.State != protocol.SyncLive && s.Stored.Identity != "" {
		upstream = s.Stored.Upstream
	}
	return s.tx.do(`UPDATE hostd_scopes SET term = ?, upstream = ?, state = ?, head = ?, writable = ?, error = ?,
		answered = max(answered, ?), loaded = NULL, total = NULL WHERE name = ?`,
		term, upstream, string(p.State), p.Head, p.Writable, string(why), p.Answered, s.name)
}

// ConfirmedHash is the state hash of a scope's confirmed rows. Call it in a snapshot.
func (c *Conn) ConfirmedHash(ctx context.Context, scope string) (hash int64, err error) {
	err = c.each(ctx, `SELECT collection, key, CAST(value AS BLOB) FROM hostd_confirmed WHERE scope = ?1 AND value NOT NULL
		UNION ALL SELECT collection, key, CAST(value AS BLOB) FROM hostd_rows r
		WHERE collection IN (SELECT name FROM hostd_collections WHERE scope = ?1)
			AND NOT EXISTS (SELECT 1 FROM hostd_confirmed c WHERE (c.scope, c.collection, c.key) = (?1, r.collection, r.key))`,
		[]driver.Value{scope}, func(r record) bool {
			hash ^= rowStateOf(r).Hash()
			return ctx.Err() == nil
		})
	return hash, cmp.Or(err, ctx.Err())
}

func rowStateOf(r record) protocol.RowState {
	return protocol.RowState{RowID: protocol.RowID{Collection: r.text(0), Key: r.text(1)}, Value: r.bytes(2)}
}

// KeptAside streams the rows of a scope, or with "" of all, that are not shown.
func (c *Conn) KeptAside(ctx context.Context, scope string, visit func(protocol.KeptAside) bool) error {
	return c.each(ctx, `SELECT scope, collection, key, aside, value FROM hostd_confirmed WHERE aside NOT NULL AND ? IN ('', scope)`,
		[]driver.Value{scope}, func(r record) bool {
			return visit(protocol.KeptAside{Scope: r.text(0), Collection: r.text(1), Key: r.text(2), Reason: r.text(3), Text: r.text(4)})
		})
}
