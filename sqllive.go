package hostd

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/writer"
)

const (
	// outsidePoll is how often live SQL looks for the writes of other SQLite clients.
	outsidePoll = 150 * time.Millisecond
	// burstPause is the least time between two runs. A slow query waits as long
	// as it ran, and so takes at most half a core.
	burstPause = 10 * time.Millisecond
)

// SQLResult is the whole result of a query at one version.
type SQLResult struct {
	Version int64    `json:"version"`
	Columns []string `json:"columns"`
	Rows    []SQLRow `json:"rows"`
}

// LiveSQL yields the result of a statement that only reads, and yields it anew
// whenever it has changed, until ctx ends. The statement is run again only after
// a write to a table that it reads, or by a SQLite client other than hostd.
func (db *DB) LiveSQL(ctx context.Context, statement string, args ...any) iter.Seq2[SQLResult, error] {
	return func(yield func(SQLResult, error) bool) {
		q, err := db.newSQLQuery(ctx, statement, args)
		if err == nil {
			defer q.conn.Close()
			live := liveSQL{sqlQuery: q, writer: db.member.Writer, tail: db.member.Tail(0)}
			defer live.tail.Close()
			err = live.follow(ctx, func(result SQLResult) bool { return yield(result, nil) })
		}
		if err != nil {
			yield(SQLResult{}, err)
		}
	}
}

type liveSQL struct {
	*sqlQuery
	writer *writer.Writer
	tail   *leader.Tail
	seen   sighting
}

// sighting is what tells, between two looks, that an outside client has written.
type sighting struct {
	dataVersion, version, frames int64
	trace                        writer.Trace
}

func (l *liveSQL) follow(ctx context.Context, changed func(SQLResult) bool) error {
	var last SQLResult
	for {
		started := time.Now()
		if _, err := l.outsiderWrote(ctx); err != nil { // so that the next look starts from here
			return err
		}
		result := SQLResult{Rows: []SQLRow{}}
		version, err := l.run(ctx, func(row SQLRow) bool { result.Rows = append(result.Rows, row); return true })
		if err != nil {
			return err
		}
		rested := time.Now().Add(max(burstPause, time.Since(started)))
		result.Version, result.Columns, l.tail.Version = version, l.columns, version
		if last.Rows == nil || !slices.Equal(last.Columns, result.Columns) || !reflect.DeepEqual(last.Rows, result.Rows) {
			if last = result; !changed(result) {
				return nil
			}
		}
		if err := l.awaitWrite(ctx); err != nil {
			return err
		}
		select {
		case <-time.After(time.Until(rested)):
		case <-ctx.Done():
		}
	}
}

// awaitWrite returns once the result may have changed.
func (l *liveSQL) awaitWrite(ctx context.Context) error {
	for {
		wrote, err := l.memberWrites(ctx)
		if !wrote && err == nil {
			wrote, err = l.outsiderWrote(ctx)
		}
		if wrote || err != nil {
			return err
		}
	}
}

// memberWrites follows the log for one poll, and reports a commit that bears on the query.
func (l *liveSQL) memberWrites(ctx context.Context) (bool, error) {
	poll, cancel := context.WithTimeout(ctx, outsidePoll)
	defer cancel()
	for {
		entries, err := l.tail.Next(poll)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return false, nil
		}
		if err != nil || len(entries) == 0 || slices.ContainsFunc(entries, l.concerns) {
			return true, err
		}
	}
}

func (l *liveSQL) concerns(entry protocol.Entry) bool {
	if slices.ContainsFunc(l.tables, func(table string) bool { return strings.HasPrefix(table, "hostd_") }) && strings.Contains(entry.Changes, `"collection":`) {
		return true
	}
	if !strings.Contains(entry.Changes, `"tables":`) {
		return false
	}
	commit, err := entry.Commit()
	for _, change := range commit.Changes {
		for _, table := range change.Tables {
			if table == adapter.SchemaTable || slices.ContainsFunc(l.tables, func(read string) bool { return strings.EqualFold(read, table) }) {
				return true
			}
		}
	}
	return err != nil
}

// outsiderWrote reports whether a client other than hostd may have written since the last look.
func (l *liveSQL) outsiderWrote(ctx context.Context) (bool, error) {
	before, now := l.seen, sighting{}
	if err := l.file.WhileBusy(ctx, func() error {
		return l.conn.Snapshot(func(c *adapter.Conn, version int64) (err error) {
			now.version = version
			now.dataVersion, err = c.DataVersion()
			return err
		})
	}); err != nil || now.dataVersion == before.dataVersion {
		return false, err
	}
	// A member that has just committed may not have left its trace yet.
	const looks = 8
	for look := range looks {
		time.Sleep(time.Duration(look) * time.Millisecond)
		if now.trace, now.frames = l.writer.Trace(); now.frames == now.trace.Frames || now.version == before.version || now.version == 0 {
			break
		}
	}
	l.seen = now
	return now.version == before.version || now.trace.Outside != before.trace.Outside || now.frames != now.trace.Frames, nil
}
