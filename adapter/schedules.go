package adapter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"math"
	"time"

	"github.com/hostd/hostd/internal/cron"
	"github.com/hostd/hostd/internal/protocol"
)

func nextTick(line string, after int64) (int64, error) {
	next, err := cron.Next(line, time.UnixMilli(after))
	if err != nil {
		return 0, protocol.Errorf(protocol.Invalid, "%w", err)
	}
	return next.UnixMilli(), nil
}

func checkSchedule(s *protocol.Schedule) error {
	_, badValue := checkJobValue("value", s.Value)
	_, badLine := nextTick(s.Line, time.Now().UnixMilli())
	return cmp.Or(protocol.CheckText("schedule name", s.Name, protocol.MaxName), badValue, badLine, checkJobOptions(0, s.Priority, s.Attempts))
}

// schedule keeps the next tick of one whose line stays, so that declaring it at each start loses none.
func (tx *Tx) schedule(queue string, s *protocol.Schedule) error {
	next, err := nextTick(s.Line, tx.now)
	if err != nil {
		return err
	}
	return tx.Do(`INSERT INTO hostd_schedules VALUES(?, ?, ?, ?, ?, ?, CAST(? AS TEXT)) ON CONFLICT DO UPDATE SET
		next = iif(line = excluded.line, next, excluded.next), line = excluded.line,
		priority = excluded.priority, attempts = excluded.attempts, value = excluded.value`,
		queue, s.Name, next, s.Line, int64(s.Priority), int64(s.Attempts), []byte(s.Value))
}

func (tx *Tx) unschedule(queue, name string) error {
	n, err := tx.Exec(`DELETE FROM hostd_schedules WHERE queue = ? AND name = ?`, queue, name)
	if err == nil && n == 0 {
		return protocol.Errorf(protocol.NotFound, "the queue %q has no schedule %q", queue, name)
	}
	return err
}

const scheduleColumns = `name, line, value, priority, attempts, next`

func scheduleOf(r Record) protocol.Schedule {
	return protocol.Schedule{Name: r.Text(0), Line: r.Text(1), Value: r.Bytes(2), Priority: int(r.Int(3)), Attempts: int(r.Int(4)), Next: r.Int(5)}
}

// Schedules lists those of a queue, by name.
func (c *Conn) Schedules(ctx context.Context, queue string) (all []protocol.Schedule, err error) {
	if has, err := c.hasQueues(); !has {
		return nil, err
	}
	err = c.QueryEach(ctx, `SELECT `+scheduleColumns+` FROM hostd_schedules WHERE queue = ? ORDER BY name`, []driver.Value{queue}, func(r Record) bool {
		all = append(all, scheduleOf(r))
		return true
	})
	return all, err
}

// NextTick is the earliest of any schedule, in Unix milliseconds, or math.MaxInt64 if there is none.
func (c *Conn) NextTick() (int64, error) {
	if has, err := c.hasQueues(); !has {
		return math.MaxInt64, err
	}
	r, err := c.QueryRow(`SELECT ifnull(min(next), ?) FROM hostd_schedules`, int64(math.MaxInt64))
	if err != nil {
		return 0, err
	}
	return r.Int(0), nil
}

// Tick adds one job for each schedule that is due, however many of its ticks have passed, and logs that as a commit.
func (tx *Tx) Tick() error {
	if p, err := tx.parts(); err != nil || !p.queues {
		return err
	}
	for {
		r, err := tx.QueryRow(`SELECT `+scheduleColumns+`, queue FROM hostd_schedules WHERE next <= ? ORDER BY next LIMIT 1`, tx.now)
		if err != nil || r == nil && !tx.Changed() {
			return err
		} else if r == nil {
			return tx.Log("tick-" + newIdentity())
		}
		if err := tx.tick(r.Text(6), scheduleOf(r)); err != nil {
			return err
		}
	}
}

func (tx *Tx) tick(queue string, s protocol.Schedule) error {
	next, err := nextTick(s.Line, tx.now)
	if err == nil {
		_, err = tx.enqueue(&protocol.Op{Queue: queue, Value: s.Value, Priority: s.Priority, Attempts: s.Attempts})
	}
	if err != nil {
		return err
	}
	return tx.Do(`UPDATE hostd_schedules SET next = ? WHERE queue = ? AND name = ?`, next, queue, s.Name)
}

// BeginPeriod starts one for a role, and returns 0, unless the last began less than its length ago. It then returns what is left of that.
func (tx *Tx) BeginPeriod(role string, length time.Duration) (left time.Duration, err error) {
	if err := tx.createQueues(); err != nil {
		return 0, err
	}
	last, err := tx.QueryRow(`SELECT began FROM hostd_periods WHERE role = ?`, role)
	if err != nil {
		return 0, err
	}
	if last != nil && last.Int(0) <= tx.now { // or the clock was set back, and no wait can be right
		if left = time.UnixMilli(last.Int(0)).Add(length).Sub(time.UnixMilli(tx.now)); left > 0 {
			return left, nil
		}
	}
	return 0, tx.Do(`INSERT OR REPLACE INTO hostd_periods VALUES(?, ?)`, role, tx.now)
}
