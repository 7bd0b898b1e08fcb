package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// ample is a deadline that no fault excuses missing.
const ample = 20 * time.Second

// event is an operation as its client saw it. It has no report if its member died.
type event struct {
	orders.Order
	report     *orders.Report
	start, end time.Time
}

func (e *event) acknowledged() bool { return e.report != nil && e.report.Err == nil }

func (e *event) uncertain() bool {
	return e.report == nil || e.report.Err != nil && errors.Is(e.report.Err, hostd.ErrUnknownOutcome)
}

// member is a worker process, and all that it was asked and has said.
type member struct {
	path   string
	mode   orders.Mode
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	gone   chan struct{}
	killed atomic.Bool

	sending sync.Mutex // keeps tags in the order of sending

	mu      sync.Mutex // guards the fields below
	events  []*event
	waiting map[int64]chan orders.Report
	said    map[orders.Topic][]orders.Report // but for the answers
}

var lastTag atomic.Int64

func spawn(program, path string, mode orders.Mode) (*member, error) {
	m := &member{
		path: path, mode: mode, cmd: exec.Command(program, path, string(mode)), gone: make(chan struct{}),
		waiting: map[int64]chan orders.Report{}, said: map[orders.Topic][]orders.Report{},
	}
	m.cmd.Stderr = os.Stderr
	var err error
	if m.stdin, err = m.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := m.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := m.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for reports := json.NewDecoder(stdout); ; {
			var r orders.Report
			if reports.Decode(&r) != nil {
				break
			}
			m.take(r)
		}
		_ = m.cmd.Wait() // the checks look at why it ended
		close(m.gone)
	}()
	return m, nil
}

func (m *member) isRelease() bool { return strings.HasPrefix(filepath.Base(m.cmd.Path), "release-") }

func (m *member) String() string {
	return fmt.Sprintf("pid %d (%s, %s)", m.cmd.Process.Pid, filepath.Base(m.cmd.Path), m.mode)
}

func (m *member) take(r orders.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Topic != orders.Answer {
		m.said[r.Topic] = append(m.said[r.Topic], r)
		return
	}
	m.waiting[r.Tag] <- r
	delete(m.waiting, r.Tag)
}

// reports returns what the member has said of a topic so far.
func (m *member) reports(topic orders.Topic) []orders.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.said[topic])
}

// do runs an operation, and returns its report, or nil if the member died. One
// that is not answered long after its deadline kills the member, for the checks to find.
func (m *member) do(o orders.Order) *orders.Report {
	answer := make(chan orders.Report, 1)
	m.sending.Lock()
	o.Tag = lastTag.Add(1)
	e := &event{Order: o, start: time.Now()}
	m.mu.Lock()
	m.events, m.waiting[o.Tag] = append(m.events, e), answer
	m.mu.Unlock()
	_ = json.NewEncoder(m.stdin).Encode(o) // it fails if the member has died
	m.sending.Unlock()
	select {
	case r := <-answer:
		e.report, e.end = &r, time.Now()
	case <-m.gone:
	case <-time.After(o.Timeout + ample):
		fmt.Fprintf(os.Stderr, "torture: %v hangs in %+v\n", m, o)
		m.dumpAndEnd()
		<-m.gone
	}
	return e.report
}

// must is do for an operation that has ample time, and must succeed.
func (m *member) must(o orders.Order) (*orders.Report, error) {
	o.Timeout = ample
	switch r := m.do(o); {
	case r == nil:
		return nil, m.endedByItself()
	case r.Err != nil:
		return nil, fmt.Errorf("the %s of %v failed: %w", o.Kind, m, r.Err)
	default:
		return r, nil
	}
}

// endedByItself explains the end of a member that was not killed, and is otherwise nil.
func (m *member) endedByItself() error {
	select {
	case <-m.gone:
	default:
		return nil
	}
	if opened := m.reports(orders.Opened); len(opened) > 0 && opened[0].Err != nil {
		return fmt.Errorf("%v could not open the database: %w", m, opened[0].Err)
	}
	if m.killed.Load() {
		return nil
	}
	return fmt.Errorf("%v ended by itself: %v", m, m.cmd.ProcessState)
}

func (m *member) kill() {
	select {
	case <-m.gone:
	default:
		m.killed.Store(true)
		_ = m.cmd.Process.Kill()
		<-m.gone
	}
}

// eventually polls until lacking returns nil. After ample time it returns what is still lacking.
func eventually(lacking func() error) error {
	for deadline := time.Now().Add(ample); ; time.Sleep(5 * time.Millisecond) {
		if err := lacking(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
