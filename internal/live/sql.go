package live

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/tail"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/writer"
)

const (
	// outsidePoll is how often live SQL looks for the writes of other SQLite clients.
	outsidePoll = 150 * time.Millisecond
	// burstPause is the least time between two runs. A slow query waits as long
	// as it ran, and so takes at most half a core.
	burstPause = 10 * time.Millisecond
)

// Statement is a user's read, on a connection of its own: a *sqldriver.Query.
type Statement interface {
	Run(ctx context.Context, visit func(columns []string, values []driver.Value) bool) (version int64, err error)
	TraceSources()
	Shape() (columns []string, sources adapter.Sources)
	Versions(ctx context.Context) (version, dataVersion int64, err error)
}

// SQLResult is the whole result of a statement at one version. Rows is never nil.
type SQLResult struct {
	Version int64
	Columns []string
	Rows    [][]driver.Value
}

// FollowSQL passes changed the statement's result, and each different one after
// it, until changed returns false or ctx ends.
func FollowSQL(ctx context.Context, m *member.Member, statement Statement, changed func(SQLResult) bool) error {
	l := liveSQL{member: m, statement: statement, writer: m.SQLWriter(), reader: m.Log().Follow(0)}
	defer l.reader.Close()
	statement.TraceSources()
	return l.follow(ctx, changed)
}

type liveSQL struct {
	member    *member.Member
	statement Statement
	writer    member.SQLWriter
	reader    *tail.Reader
	sources   adapter.Sources // of the last run
	seen      observation
}

// observation is what tells, between two looks, that an outside client has written.
type observation struct {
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
		result := SQLResult{Rows: [][]driver.Value{}}
		version, err := l.statement.Run(ctx, func(_ []string, row []driver.Value) bool { result.Rows = append(result.Rows, row); return true })
		if err != nil {
			return err
		}
		rested := time.Now().Add(max(burstPause, time.Since(started)))
		result.Version, l.reader.Version = version, version
		result.Columns, l.sources = l.statement.Shape()
		if last.Rows == nil || !slices.Equal(last.Columns, result.Columns) || !reflect.DeepEqual(last.Rows, result.Rows) {
			if err := l.member.AwaitDurable(ctx, version); err != nil {
				return err
			}
			if last = result; !changed(result) {
				return nil
			}
		}
		if err := l.awaitWrite(ctx); err != nil {
			return err
		}
		wait.Sleep(ctx, time.Until(rested))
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
		entries, err := l.reader.Next(poll)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return false, nil
		}
		if err != nil || len(entries) == 0 || slices.ContainsFunc(entries, l.concerns) {
			return true, err
		}
	}
}

func (l *liveSQL) concerns(entry protocol.Entry) bool {
	if l.sources.Anything || l.sources.Documents && strings.Contains(entry.Changes, `"collection":`) {
		return true
	}
	if !strings.Contains(entry.Changes, `"tables":`) {
		return false
	}
	commit, err := entry.Commit()
	for _, change := range commit.Changes {
		for _, table := range change.Tables {
			if table == adapter.SchemaTable || slices.ContainsFunc(l.sources.Tables, func(read string) bool { return strings.EqualFold(read, table) }) {
				return true
			}
		}
	}
	return err != nil
}

// outsiderWrote reports whether a client other than hostd may have written since the last look.
func (l *liveSQL) outsiderWrote(ctx context.Context) (bool, error) {
	before, now := l.seen, observation{}
	var err error
	if now.version, now.dataVersion, err = l.statement.Versions(ctx); err != nil || now.dataVersion == before.dataVersion {
		return false, err
	}
	if l.sources.Anything { // also those of hostd's writes that take no version
		l.seen.dataVersion = now.dataVersion
		return true, nil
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
