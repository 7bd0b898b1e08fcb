package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd/hostd"
)

// Each commit stores two equal halves, in the collection or in the table.
const (
	collection  = "halves"
	createTable = `CREATE TABLE IF NOT EXISTS halves(tag TEXT NOT NULL, text TEXT NOT NULL)`
)

type half struct {
	Tag  string `json:"tag"`
	Text string `json:"text"`
}

// textOf returns text that is particular to a tag, at every place in it.
func textOf(tag string, size int) string {
	data := make([]byte, size/2+1)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(tag))).Read(data) // it never fails
	return hex.EncodeToString(data)[:size]
}

// way is how a promise came about.
type way string

const (
	byCommit      way = "commit"
	byResend      way = "resent commit"  // by its id, after its sender was killed
	byWatch       way = "watched commit" // which anyone may have made
	byTransaction way = "transaction"
	byBackup      way = "backup"
)

// promise is an acknowledgement. A backup's Tag is its name, and a transaction has no Version.
type promise struct {
	Way     way
	Tag     string
	Size    int
	Version int64
}

// member is the work of one process.
type member struct {
	Name  string
	Mode  mode
	Seed  uint64
	Steps int
	Bulk  bool
	// Begun counts the steps that its killed predecessors began.
	Begun int

	db       *hostd.DB
	promises *json.Encoder
}

// work prints a line as it begins each step.
func (m *member) work(p plan) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	promises, err := os.OpenFile(p.Promises, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer promises.Close()
	m.promises = json.NewEncoder(promises)
	options := m.Mode.options()
	if p.Normal {
		options = append(options, hostd.WithSettings(hostd.Settings{Durability: hostd.Normal}))
	}
	if m.db, err = hostd.Open(ctx, filepath.Join(p.Dir, databaseName), options...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.db.Close()) }()
	if m.Begun > 0 { // the last step may be unfinished
		switch last := m.step(m.Begun - 1); {
		case p.Watch:
			err = m.watch(ctx)
		case last.action == commitWithID && p.Resend:
			err = m.commit(ctx, byResend, last, hostd.WithID(last.tag))
		case last.action == backup:
			err = m.backup(ctx)
		}
	}
	for i := m.Begun; i < m.Steps && err == nil; i++ {
		fmt.Println(i)
		err = m.do(ctx, m.step(i))
	}
	return err
}

type action int

const (
	commitWithID action = iota
	pipeline
	transaction
	checkpoint
	watch
	backup
)

// step is the same each time that it is asked for.
type step struct {
	action action
	tag    string
	size   int
	// checkpoint is the mode of one. The write that follows a complete one resets the WAL.
	checkpoint string
}

func (m *member) step(i int) step {
	random := rand.New(rand.NewPCG(m.Seed, uint64(i)))
	actions := []action{commitWithID, commitWithID, commitWithID, pipeline, transaction, transaction, checkpoint, watch}
	s := step{
		action: actions[random.IntN(len(actions))], tag: fmt.Sprintf("%s-%d", m.Name, i), size: 1 + random.IntN(1<<random.IntN(13)),
		checkpoint: []string{"PASSIVE", "RESTART", "TRUNCATE"}[random.IntN(3)],
	}
	switch {
	case m.Bulk:
		s.action, s.size = commitWithID, 6<<20/m.Steps // in two halves, and again in the log
	case i == m.Steps/2 && (m.Name == "s0m0" || m.Name == "s3m0"):
		s.action = backup
	}
	return s
}

func (m *member) do(ctx context.Context, s step) error {
	switch s.action {
	case commitWithID:
		return m.commit(ctx, byCommit, s, hostd.WithID(s.tag))
	case pipeline:
		return m.pipeline(ctx, s)
	case transaction:
		return m.transaction(ctx, s)
	case watch:
		return m.watch(ctx)
	case checkpoint:
		_, err := m.db.SQL().ExecContext(ctx, `PRAGMA wal_checkpoint(`+s.checkpoint+`)`)
		return err
	}
	return m.backup(ctx)
}

// watch takes the latest commit that a watcher is given as a promise too.
func (m *member) watch(ctx context.Context) error {
	version, err := m.db.Version(ctx)
	if err != nil || version == 0 {
		return err
	}
	for commit, err := range m.db.Watch(ctx, hostd.Since(version-1)) {
		if err != nil || commit.Changes[0].Collection != collection { // or it is of SQL, and has no rows
			return err
		}
		var h half
		err = json.Unmarshal(commit.Changes[0].Value, &h)
		return m.promise(promise{byWatch, h.Tag, len(h.Text), commit.Version}, err)
	}
	return nil
}

func (m *member) backup(ctx context.Context) error {
	name := fmt.Sprint(backupPrefix, os.Getpid())
	version, err := m.db.Backup(ctx, filepath.Join(filepath.Dir(m.db.Path()), name))
	return m.promise(promise{Way: byBackup, Tag: name, Version: version}, err)
}

// promise notes an acknowledgement, if it is one. The recorder sees the write.
func (m *member) promise(p promise, err error) error {
	if err != nil {
		return fmt.Errorf("%s %s: %w", p.Way, p.Tag, err)
	}
	return m.promises.Encode(p)
}

func opsOf(tag string, size int) []hostd.Op {
	value := half{tag, textOf(tag, size)}
	return []hostd.Op{hostd.Insert(collection, "a"+tag, value), hostd.Insert(collection, "z"+tag, value)}
}

func (m *member) commit(ctx context.Context, w way, s step, options ...hostd.CommitOption) error {
	receipt, err := m.db.Commit(ctx, opsOf(s.tag, s.size), options...)
	return m.promise(promise{w, s.tag, s.size, receipt.Version}, err)
}

// pipeline sends commits that can share a flush.
func (m *member) pipeline(ctx context.Context, s step) error {
	var sent [4]*hostd.Pending
	tag := func(i int) string { return fmt.Sprintf("%s.%d", s.tag, i) }
	for i := range sent {
		sent[i] = m.db.Send(ctx, opsOf(tag(i), s.size))
	}
	for i, pending := range sent {
		receipt, err := pending.Wait()
		if err := m.promise(promise{byCommit, tag(i), s.size, receipt.Version}, err); err != nil {
			return err
		}
	}
	return nil
}

func (m *member) transaction(ctx context.Context, s step) error {
	tx, err := m.db.SQL().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails after Commit
	_, err = tx.ExecContext(ctx, createTable)
	for i := 0; i < 2 && err == nil; i++ {
		_, err = tx.ExecContext(ctx, `INSERT INTO halves VALUES(?, ?)`, s.tag, textOf(s.tag, s.size))
	}
	if err == nil {
		err = tx.Commit()
	}
	return m.promise(promise{Way: byTransaction, Tag: s.tag, Size: s.size}, err)
}
