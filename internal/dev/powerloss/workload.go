package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/hostd/hostd"
)

// plan is the life of one database: sessions, between which nobody has it open.
type plan struct {
	Seed     uint64
	Sessions int
	// Steps is the most that one member does in a session.
	Steps int
	// Cast, if set, has the members of every session.
	Cast []mode
	// Bulk adds a session that fills the WAL, so that hostd checkpoints unasked.
	Bulk bool
	// Resend has a killed member's successor settle its last commit, by sending it again with its id.
	Resend bool
	// Watch has it watch for the latest commit instead.
	Watch bool
	// Normal runs at the durability NORMAL.
	Normal bool
	// Dir has the database, and Promises is the file to which members add what was acknowledged.
	Dir, Promises string
}

type mode string

const (
	standing mode = "standing"
	oneShot  mode = "one-shot"
	direct   mode = "direct"
)

var modes = []mode{standing, oneShot, direct}

func (m mode) options() []hostd.Option {
	return map[mode][]hostd.Option{oneShot: {hostd.OneShot()}, direct: {hostd.WithoutBus()}}[m]
}

// casts are the members that share a session.
var casts = [][]mode{{standing, standing, oneShot, direct}, {oneShot}, {standing, standing}, {direct, oneShot}, {standing}}

// childVariable makes this program a child. It holds a task as JSON.
const childVariable = "HOSTD_POWERLOSS_CHILD"

// task is to conduct the plan or, with a Member, to be that member.
type task struct {
	Plan   plan
	Member *member
}

// actIfChild returns only in a process that was given no task.
func actIfChild() {
	text, isChild := os.LookupEnv(childVariable)
	if !isChild {
		return
	}
	var t task
	exitOn(json.Unmarshal([]byte(text), &t))
	if t.Member != nil {
		exitOn(t.Member.work(t.Plan))
	} else {
		exitOn(t.Plan.conduct())
	}
	os.Exit(0)
}

func (t task) command() (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(t)
	cmd := exec.Command(self)
	// A program built with -race would otherwise sleep for a second as it exits.
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(text), "GORACE=atexit_sleep_ms=0"), os.Stderr
	return cmd, err
}

func (p plan) conduct() error {
	random := rand.New(rand.NewPCG(p.Seed, 1))
	first := random.IntN(len(casts))
	for session := range p.Sessions {
		var members errgroup.Group
		cast := p.Cast
		if cast == nil {
			cast = casts[(first+session)%len(casts)]
		}
		for i, mode := range cast {
			m := member{Name: fmt.Sprintf("s%dm%d", session, i), Mode: mode, Seed: random.Uint64(), Steps: p.Steps/2 + random.IntN(p.Steps/2+1)}
			m.Bulk = p.Bulk && session == p.Sessions-1 && i == 0
			members.Go(func() error { return p.supervise(m) })
		}
		if err := members.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// supervise runs a member to its end, and starts it again whenever the recorder has killed it.
func (p plan) supervise(m member) error {
	for {
		cmd, err := task{p, &m}.command()
		if err != nil {
			return err
		}
		out, err := cmd.Output()
		if cmd.ProcessState == nil || !wasKilled(cmd.ProcessState) {
			return err
		}
		m.Begun += bytes.Count(out, []byte("\n"))
	}
}
