package adapter

import (
	"crypto/rand"
	"database/sql/driver"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
)

// NextVersion is the version that the commit under way will take.
func (tx *Tx) NextVersion() int64 { return tx.head.version + 1 }

// Log makes a commit, with no receipt, of the changes so far.
func (tx *Tx) Log(id string) error { return tx.log(&protocol.Request{ID: id}, "") }

// log ends the commit under way. If its changes were dropped, an empty commit
// follows it and the log starts there, which gives watchers of any build a reset.
func (tx *Tx) log(r *protocol.Request, results string) error {
	dropped := tx.changes.dropped
	tx.request = nil
	if err := tx.appendEntry(r, results); err != nil || !dropped {
		return err
	}
	tx.entries[len(tx.entries)-1].Changes = ""
	if err := tx.Log("reset-" + strings.ToLower(rand.Text())); err != nil {
		return err
	}
	return tx.startLogAt(tx.head.version)
}

func (tx *Tx) appendEntry(r *protocol.Request, results string) error {
	const rowOverhead = 96
	entry := protocol.Entry{Version: tx.NextVersion(), ID: r.ID, Changes: tx.changes.take()}
	if err := tx.observeLog(entry); err != nil {
		return err
	}
	next := position{entry.Version, tx.head.bytes + int64(rowOverhead+len(entry.Changes)+len(results))}
	var sender driver.Value
	if r.Sender != 0 {
		sender = r.Sender
	}
	if err := tx.Do(`INSERT INTO hostd_log VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		next.version, next.bytes, sender, r.Seq, r.Confirmed, r.ID, r.Hash, orNull(results), entry.Changes); err != nil {
		return err
	}
	if tx.changeBytes += len(entry.Changes); tx.changeBytes > protocol.MaxAnnounced {
		entry.Changes = "" // nobody would announce them
	}
	tx.head, tx.entries = next, append(tx.entries, entry)
	return nil
}

// dropCommit forgets a commit that was rejected, and whose writes are undone.
func (tx *Tx) dropCommit() {
	tx.changes.reset()
	tx.collections, tx.request = nil, nil
	for collection := range tx.authors {
		tx.authors[collection] = nil
	}
	if tx.changedSchema {
		tx.forgetParts()
	}
	for _, o := range tx.observers {
		o.Drop()
	}
}
