package adapter

import (
	"context"
	"database/sql/driver"
	"strconv"

	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/protocol"
)

// One index orders the jobs of each queue and state, by rank: the priority negated while
// a job is ready, the time due while it is delayed, and once it is done or cancelled, the count
// of those before it. The job with the highest id is never pruned, so no id is used twice.
const (
	jobsTable   = "hostd_jobs"
	queueSchema = `
CREATE TABLE hostd_jobs(
	id INTEGER PRIMARY KEY, queue TEXT NOT NULL, state TEXT NOT NULL, rank INTEGER NOT NULL, at INTEGER NOT NULL, key TEXT,
	priority INTEGER NOT NULL, attempt INTEGER NOT NULL, attempts INTEGER NOT NULL,
	claim INTEGER, worker TEXT, pid INTEGER, lease_ms INTEGER, error TEXT, result TEXT, value TEXT NOT NULL);
CREATE INDEX hostd_jobs_order ON hostd_jobs(queue, state, rank);
CREATE UNIQUE INDEX hostd_jobs_key ON hostd_jobs(queue, key) WHERE key NOT NULL AND ` + unfinished + `;
CREATE TABLE hostd_schedules(
	queue TEXT NOT NULL, name TEXT NOT NULL, next INTEGER NOT NULL, line TEXT NOT NULL,
	priority INTEGER NOT NULL, attempts INTEGER NOT NULL, value TEXT NOT NULL, UNIQUE(queue, name));
CREATE TABLE hostd_periods(role TEXT PRIMARY KEY, began INTEGER NOT NULL) WITHOUT ROWID`
	unfinished = `(state = 'ready' OR state = 'delayed' OR state = 'running')`

	// ofQueue is for a search in the order of rank. With a bare parameter SQLite compiles that anew at each call.
	ofQueue = `queue = (?1 || '')`

	jobHead    = `id, state, at, key, priority, attempt, attempts, claim, worker, pid, lease_ms`
	jobColumns = jobHead + `, error, result, value`
)

// jobOf takes jobHead, or jobColumns.
func jobOf(r Record) *protocol.Job {
	job := &protocol.Job{
		ID: r.Int(0), State: protocol.JobState(r.Text(1)), At: r.Int(2), Key: r.Text(3), Priority: int(r.Int(4)), Attempt: int(r.Int(5)),
		Attempts: int(r.Int(6)), Claim: r.Int(7), Worker: protocol.Worker{ID: r.Text(8), PID: int(r.Int(9)), LeaseMs: r.Int(10)},
	}
	if len(r) > 11 {
		job.Error, job.Result, job.Value = r.Text(11), r.Bytes(12), r.Bytes(13)
	}
	return job
}

func (c *Conn) hasQueues() (bool, error) {
	objects, err := c.objects()
	return objects.has(jobsTable), err
}

// createQueues makes the tables unless they are there.
func (tx *Tx) createQueues() error {
	if p, err := tx.parts(); err != nil || p.queues {
		return err
	}
	tx.forgetParts()
	return tx.Script(context.Background(), queueSchema)
}

func noJob(queue string, id int64) error {
	return protocol.Errorf(protocol.NotFound, "there is no job %d in the queue %q: it was never added, or has been pruned", id, queue)
}

// Job returns one of a queue's.
func (c *Conn) Job(queue string, id int64) (*protocol.Job, error) {
	has, err := c.hasQueues()
	var r Record
	if has {
		r, err = c.QueryRow(`SELECT `+jobColumns+` FROM hostd_jobs WHERE id = ? AND queue = ?`, id, queue)
	}
	if err != nil {
		return nil, err
	} else if r == nil {
		return nil, noJob(queue, id)
	}
	return jobOf(r), nil
}

// Jobs streams those of a queue that are in any of some states, by id from after on.
func (c *Conn) Jobs(ctx context.Context, queue string, states []protocol.JobState, after int64, visit func(*protocol.Job) bool) error {
	if has, err := c.hasQueues(); !has {
		return err
	}
	list, _ := protocol.Marshal(states) // they are text
	return c.QueryEach(ctx, `SELECT `+jobColumns+` FROM hostd_jobs WHERE id IN (
			SELECT id FROM hostd_jobs WHERE queue = ? AND state IN (SELECT value FROM json_each(?)) AND id > ?
		) ORDER BY id`, []driver.Value{queue, string(list), after}, func(r Record) bool { return visit(jobOf(r)) })
}

// RunningJobs lists those of a queue, without their values.
func (c *Conn) RunningJobs(queue string) (running []*protocol.Job, err error) {
	if has, err := c.hasQueues(); !has {
		return nil, err
	}
	err = c.QueryEach(context.Background(), `SELECT `+jobHead+` FROM hostd_jobs WHERE queue = ? AND state = 'running'`, []driver.Value{queue}, func(r Record) bool {
		running = append(running, jobOf(r))
		return true
	})
	return running, err
}

// CountJobs counts those of a queue by state. One that was delayed until now counts as ready.
func (c *Conn) CountJobs(ctx context.Context, queue string) (map[protocol.JobState]int64, error) {
	counts := map[protocol.JobState]int64{}
	if has, err := c.hasQueues(); !has {
		return counts, err
	}
	return counts, c.QueryEach(ctx, `SELECT state, count(*), sum(state = 'delayed' AND rank <= ?) FROM hostd_jobs WHERE queue = ? GROUP BY state`,
		[]driver.Value{c.now(), queue}, func(r Record) bool {
			counts[protocol.JobState(r.Text(0))] += r.Int(1) - r.Int(2)
			counts[protocol.JobReady] += r.Int(2)
			return true
		})
}

// Queues names, in order, those that have jobs or schedules.
func (c *Conn) Queues(ctx context.Context) (names []string, err error) {
	if has, err := c.hasQueues(); !has {
		return nil, err
	}
	err = c.QueryEach(ctx, `WITH RECURSIVE named(queue) AS (
			SELECT min(queue) FROM hostd_jobs UNION ALL SELECT (SELECT min(queue) FROM hostd_jobs WHERE queue > named.queue) FROM named WHERE queue NOT NULL
		) SELECT queue FROM named WHERE queue NOT NULL UNION SELECT queue FROM hostd_schedules ORDER BY 1`, nil, func(r Record) bool {
		names = append(names, r.Text(0))
		return true
	})
	return names, err
}

// Outlook is what an idle worker needs to know of its queue.
type Outlook struct {
	Ready, Running bool
	// Due is when the first delayed job is, or 0 if there is none.
	Due int64
}

// Outlook returns a queue's.
func (c *Conn) Outlook(queue string) (Outlook, error) {
	if has, err := c.hasQueues(); !has {
		return Outlook{}, err
	}
	r, err := c.QueryRow(`SELECT EXISTS(SELECT 1 FROM hostd_jobs WHERE queue = ?1 AND state = 'ready'),
		EXISTS(SELECT 1 FROM hostd_jobs WHERE queue = ?1 AND state = 'running'),
		(SELECT min(rank) FROM hostd_jobs WHERE `+ofQueue+` AND state = 'delayed')`, queue)
	if err != nil {
		return Outlook{}, err
	}
	return Outlook{r.Int(0) != 0, r.Int(1) != 0, r.Int(2)}, nil
}

// logJob tells watchers and workers of a job's new state.
func (tx *Tx) logJob(queue string, id int64, state protocol.JobState) {
	tx.changes.add(protocol.Change{Key: strconv.FormatInt(id, 10), Name: queue, Op: protocol.OpJob, Value: jsondoc.AppendString(nil, string(state))})
}

// JobMention is text that every log entry has in which a job of the queue comes to the state, or to any if that is empty.
func JobMention(queue string, state protocol.JobState) string {
	return string(jsondoc.AppendString([]byte(`"name":`), queue)) + `,"op":"job","value":"` + string(state)
}

// JobMentionOf is text that every log entry has in which a job changes.
func JobMentionOf(id int64) string { return `{"key":"` + strconv.FormatInt(id, 10) + `","name":` }

// moveJob gives a job another state, and takes it from its worker. at is when it is due, if it is delayed.
func (tx *Tx) moveJob(queue string, job *protocol.Job, state protocol.JobState, at int64) error {
	rank := int64(0)
	switch state {
	case protocol.JobReady:
		rank = -int64(job.Priority)
	case protocol.JobDelayed:
		rank = at
	case protocol.JobDone, protocol.JobCancelled:
		var err error
		if rank, err = tx.pruneJobs(queue, state); err != nil {
			return err
		}
	}
	tx.logJob(queue, job.ID, state)
	return tx.Do(`UPDATE hostd_jobs SET state = ?, rank = ?, at = ?, attempt = ?, worker = NULL, error = coalesce(?, error), result = CAST(? AS TEXT) WHERE id = ?`,
		string(state), rank, at, int64(job.Attempt), orNull(job.Error), []byte(job.Result), job.ID)
}

// Of the jobs that are done, and of those that are cancelled, a queue keeps so many for so long.
const (
	keptJobs   = 100_000
	keptJobsMs = 7 * 24 * 60 * 60 * 1000
	// jobPruneStep is how many come to such a state between prunings.
	jobPruneStep = 64
)

// pruneJobs makes room for one more in a state, and returns its rank.
func (tx *Tx) pruneJobs(queue string, state protocol.JobState) (int64, error) {
	r, err := tx.QueryRow(`SELECT max(rank) FROM hostd_jobs WHERE `+ofQueue+` AND state = (?2 || '')`, queue, string(state))
	if err != nil {
		return 0, err
	}
	rank := r.Int(0) + 1
	if rank%jobPruneStep != 0 {
		return rank, nil
	}
	// The last stays, so that the ranks go on from it.
	return rank, tx.Do(`DELETE FROM hostd_jobs WHERE id IN (
			SELECT id FROM hostd_jobs WHERE queue = ?1 AND state = ?2 AND rank < ?3 - 1 ORDER BY rank LIMIT ?4
		) AND (rank <= ?3 - ?5 OR at < ?6) AND id < (SELECT max(id) FROM hostd_jobs)`,
		queue, string(state), rank, int64(4*jobPruneStep), int64(keptJobs), tx.now-keptJobsMs)
}
