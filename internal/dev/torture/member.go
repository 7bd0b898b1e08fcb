package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

// event is an operation as its client saw it. It has no report if its member died.
type event struct {
	order
	report     *report
	start, end time.Time
}

// member is a worker process, and all that it was asked and has said.
type member struct {
	cmd    *exec.Cmd
	orders *json.Encoder
	gone   chan struct{}
	killed atomic.Bool

	sending sync.Mutex // keeps tags in the order of sending

	mu      sync.Mutex // guards the fields below
	events  []*event
	waiting map[int64]chan report
	watched []report
}

var lastTag atomic.Int64

func spawn(path, mode string) (*member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	m := &member{cmd: exec.Command(self, mode), gone: make(chan struct{}), waiting: map[int64]chan report{}}
	m.cmd.Env, m.cmd.Stderr = append(os.Environ(), workerVariable+"="+path), os.Stderr
	stdin, err := m.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := m.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := m.cmd.Start(); err != nil {
		return nil, err
	}
	m.orders = json.NewEncoder(stdin)
	go func() {
		for reports := json.NewDecoder(stdout); ; {
			var r report
			if reports.Decode(&r) != nil {
				break
			}
			m.take(r)
		}
		_ = m.cmd.Wait() // check looks at why it ended
		close(m.gone)
	}()
	return m, nil
}

func (m *member) take(r report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Tag == 0 {
		m.watched = append(m.watched, r)
		return
	}
	m.waiting[r.Tag] <- r
	delete(m.waiting, r.Tag)
}

// do runs an operation, and returns its report, or nil if the member died.
func (m *member) do(o order) *report {
	answer := make(chan report, 1)
	m.sending.Lock()
	o.Tag = lastTag.Add(1)
	e := &event{order: o, start: time.Now()}
	m.mu.Lock()
	m.events, m.waiting[o.Tag] = append(m.events, e), answer
	m.mu.Unlock()
	_ = m.orders.Encode(o) // it fails if the member has died
	m.sending.Unlock()
	select {
	case r := <-answer:
		e.report, e.end = &r, time.Now()
	case <-m.gone:
	}
	return e.report
}

func (m *member) kill() {
	m.killed.Store(true)
	_ = m.cmd.Process.Kill()
	<-m.gone
}

// awaitVersion waits until the member has heard of a version.
func (m *member) awaitVersion(version int64) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		m.mu.Lock()
		heard := int64(len(m.watched))
		m.mu.Unlock()
		if heard >= version {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the watch of pid %d is stuck at version %d of %d", m.cmd.Process.Pid, heard, version)
		}
	}
}
