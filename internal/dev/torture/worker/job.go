package main

import (
	"context"
	"database/sql"
	"os"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

const (
	role          = "torture"
	writesPerTerm = 8
	pace          = 30 * time.Millisecond // of the job and the source

	insertJobWrite = `INSERT INTO jobs SELECT ?, ?, ?, ?, term FROM hostd_terms WHERE role = 'job:` + role + `'`
)

// ways are the calls by which a job writes. The release fences only the first two.
var ways = []string{"Put", "the sql op", "Exec", "Query", "a transaction"}

// offerJob offers a job that behaves badly: it ignores the end of its context, and
// writes once more after it has given the role up. Only the fence keeps it in check.
func (w *worker) offerJob(ctx context.Context) error {
	seq, usable := 0, ways
	if !fencesThePool {
		usable = ways[:2]
	}
	for {
		var writeOnce func()
		err := w.db.Lead(ctx, role, func(job context.Context, term int64) error {
			writeOnce = func() {
				seq++
				write := orders.JobWrite{PID: os.Getpid(), Seq: seq, Term: term, Way: usable[(seq+int(term))%len(usable)]}
				w.say(orders.Report{Topic: orders.JobWrote, Job: &write}, w.writeAsJob(context.WithoutCancel(job), write))
			}
			for range writesPerTerm {
				writeOnce()
				time.Sleep(pace)
			}
			return nil
		})
		if ctx.Err() != nil {
			return nil //nolint:nilerr // it was told to rest
		} else if err != nil {
			return err
		}
		time.Sleep(2 * pace) // for a successor to begin
		writeOnce()
	}
}

func (w *worker) writeAsJob(ctx context.Context, write orders.JobWrite) (err error) {
	args := []any{write.PID, write.Seq, write.Term, write.Way}
	switch write.Way {
	case "Put":
		_, err = w.db.Commit(ctx, []hostd.Op{hostd.Put(orders.Jobs, "last", write)})
	case "the sql op":
		_, err = w.db.Commit(ctx, []hostd.Op{hostd.SQL(insertJobWrite, args...)})
	case "Exec":
		_, err = w.db.SQL().ExecContext(ctx, insertJobWrite, args...)
	case "Query":
		err = w.db.SQL().QueryRowContext(ctx, insertJobWrite+` RETURNING seq`, args...).Scan(new(int))
	default:
		err = w.inTransaction(ctx, func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, insertJobWrite, args...); err != nil {
				return err
			}
			return tx.Commit()
		})
	}
	return err
}
