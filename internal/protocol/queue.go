package protocol

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// MaxJobValue bounds the value of a job, and its result.
const MaxJobValue = 1 << 20

// JobState is where a job stands.
type JobState string

// The states of a job. The first three are unfinished.
const (
	JobReady     JobState = "ready"
	JobDelayed   JobState = "delayed"
	JobRunning   JobState = "running"
	JobDone      JobState = "done"
	JobDead      JobState = "dead"
	JobCancelled JobState = "cancelled"
	// JobLost is only logged, before the next state of a job that was taken from its worker.
	JobLost JobState = "lost"
)

// JobStates lists those that a job can be in.
var JobStates = []JobState{JobReady, JobDelayed, JobRunning, JobDone, JobDead, JobCancelled}

// Finished reports whether the job will not run again by itself.
func (s JobState) Finished() bool { return s == JobDone || s == JobDead || s == JobCancelled }

// Job is a stored one. Times are Unix milliseconds.
type Job struct {
	ID       int64    `json:"id"`
	State    JobState `json:"state"`
	Key      string   `json:"key,omitempty"`
	Priority int      `json:"priority,omitempty"`
	Attempt  int      `json:"attempt"`
	Attempts int      `json:"attempts"`
	// Claim is the version of the commit that last gave it to a worker.
	Claim int64 `json:"claim,omitempty"`
	// At is when it is due, if it is delayed, and otherwise when it came to its state.
	At     int64           `json:"at"`
	Value  json.RawMessage `json:"value"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Worker has it, if it is running.
	Worker Worker `json:"-"`
}

// Worker is one call that works a queue. It holds a lock named after its ID, and touches that while it has jobs.
type Worker struct {
	ID      string `json:"id"`
	PID     int    `json:"pid"`
	LeaseMs int64  `json:"leaseMs"`
}

// Schedule adds a job at each tick of a cron line.
type Schedule struct {
	Name     string          `json:"name"`
	Line     string          `json:"line"`
	Value    json.RawMessage `json:"value"`
	Priority int             `json:"priority,omitempty"`
	Attempts int             `json:"attempts,omitempty"`
	// Next is the time of the next tick, of one that is stored.
	Next int64 `json:"next,omitempty"`
}

// QueueStep is the value of the op queue. Just one field is set.
type QueueStep struct {
	// Claim gives a worker the next jobs. Its result is a list of them.
	Claim *Claim `json:"claim,omitempty"`
	// Finish ends an attempt. It is fenced unless the claim stands.
	Finish *Finish `json:"finish,omitempty"`
	// Release frees a worker's jobs.
	Release *Release `json:"release,omitempty"`

	Retry      []int64   `json:"retry,omitempty"`
	Cancel     []int64   `json:"cancel,omitempty"`
	Schedule   *Schedule `json:"schedule,omitempty"`
	Unschedule string    `json:"unschedule,omitempty"`
}

// Claim asks for at most so many jobs.
type Claim struct {
	Worker Worker `json:"worker"`
	Most   int    `json:"most"`
}

// Finish is a success unless it has an Error.
type Finish struct {
	Job       int64           `json:"job"`
	Claim     int64           `json:"claim"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	BackoffMs int64           `json:"backoffMs,omitempty"`
}

// Release is for the jobs that a worker claimed up to a version.
type Release struct {
	Worker string `json:"worker"`
	UpTo   int64  `json:"upTo"`
	// Error is why the attempts have failed. Without one they are not counted.
	Error string `json:"error,omitempty"`
}

// Op returns the op that takes the step on a queue.
func (s QueueStep) Op(queue string) Op { return WithValue(Op{Kind: OpQueue, Queue: queue}, s) }

// ErrWorkerLost, from a handler, says that whoever was doing the job for it has died or frozen.
var ErrWorkerLost = errors.New("its worker's client has gone, or was silent for its whole lease")

// CheckQueue validates a queue's name.
func CheckQueue(name string) error { return CheckText("queue name", name, MaxName) }

const claimPrefix = "claim:"

// ClaimFence ties a commit to one claim of a job.
func ClaimFence(job, claim int64) Fence {
	return Fence{Role: claimPrefix + strconv.FormatInt(job, 10), Term: claim}
}

// Job returns the id of the job, if the fence is that of a claim.
func (f Fence) Job() (id int64, isClaim bool) {
	digits, isClaim := strings.CutPrefix(f.Role, claimPrefix)
	if isClaim {
		id, _ = strconv.ParseInt(digits, 10, 64) // no job has the id 0
	}
	return id, isClaim
}
