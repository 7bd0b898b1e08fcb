// Command demo directs the processes of scripts/demo. All the work is done by
// hostd commands, each in a process of its own.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/hostd/hostd"
)

const importers = 3

type stage struct {
	binary, database string
	started          []*exec.Cmd
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := &stage{binary: os.Args[1], database: os.Args[2]}
	err := s.play(ctx, os.Args[3])
	cancel()
	for _, cmd := range s.started {
		_ = cmd.Wait() // the context has killed it
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo: FAILED:", err)
		os.Exit(1)
	}
}

func (s *stage) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, s.binary, append(args, "--db", s.database)...)
}

func (s *stage) start(ctx context.Context, args ...string) (*exec.Cmd, io.WriteCloser, *bufio.Scanner, error) {
	cmd := s.command(ctx, args...)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	s.started = append(s.started, cmd)
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 64<<20)
	return cmd, stdin, lines, errors.Join(inErr, outErr, cmd.Start())
}

// awaitLeader returns the leader once the bus has this many members besides status.
func (s *stage) awaitLeader(ctx context.Context, members int) (*hostd.LeaderInfo, error) {
	for {
		var status hostd.Status
		out, err := s.command(ctx, "status").Output()
		if err = errors.Join(err, json.Unmarshal(out, &status)); err != nil || status.Leader != nil && len(status.Members) > members {
			return status.Leader, err
		}
	}
}

func readPackages(path string) (packages []json.RawMessage, err error) {
	data, err := os.ReadFile(path)
	for dec := json.NewDecoder(bytes.NewReader(data)); err == nil && dec.More(); {
		packages = append(packages, nil)
		err = dec.Decode(&packages[len(packages)-1])
	}
	return packages, err
}

func (s *stage) play(ctx context.Context, input string) error {
	packages, err := readPackages(input)
	if err != nil {
		return err
	}
	var servers [2]*exec.Cmd
	for i := range servers {
		var lines *bufio.Scanner
		if servers[i], _, lines, err = s.start(ctx, "serve"); err != nil {
			return err
		}
		lines.Scan() // it has joined
	}
	watcher, _, commits, err := s.start(ctx, "watch", "packages", "--since", "0")
	if err != nil {
		return err
	}
	first, err := s.awaitLeader(ctx, 3)
	if err != nil {
		return err
	}
	fmt.Printf("pid %d leads in term %d, pid %d follows, pid %d watches\n", first.PID, first.Term, servers[1].Process.Pid, watcher.Process.Pid)
	fmt.Printf("%d processes import the %d packages of `go list -json std`\n", importers, len(packages))
	finish, err := s.importAll(ctx, packages)
	if err != nil {
		return err
	}
	times, err := s.follow(commits, len(packages), servers[0])
	if err = errors.Join(err, finish()); err != nil {
		return err
	}
	heard := len(times.heard)
	failover, _ := times.failover()
	second, err := s.awaitLeader(ctx, 0)
	if err != nil {
		return err
	}
	fmt.Printf("pid %d leads in term %d; the failover took %.1f ms, the watcher's longest wait after the kill\n", second.PID, second.Term, failover.Seconds()*1000)

	var stored hostd.CollectionInfo
	out, err := s.command(ctx, "collections").Output()
	if err := errors.Join(err, json.Unmarshal(out, &stored)); err != nil {
		return err
	}
	fmt.Printf("input %d, stored %d, heard by the watcher %d\n", len(packages), stored.Rows, heard)
	if int(stored.Rows) != len(packages) || heard != len(packages) {
		return errors.New("the counts differ")
	}
	fmt.Println("ok: nothing lost, nothing repeated")
	if len(os.Args) > 4 {
		return os.WriteFile(os.Args[4], times.picture(), 0o644)
	}
	return nil
}

// importAll sends the importers a record at a time, as a live producer would.
func (s *stage) importAll(ctx context.Context, packages []json.RawMessage) (finish func() error, err error) {
	var producers sync.WaitGroup
	errs := make([]error, importers)
	for i := range importers {
		cmd, stdin, said, err := s.start(ctx, "import", "packages", "--key", "ImportPath", "--stream")
		if err != nil {
			return nil, err
		}
		s.started = s.started[:len(s.started)-1] // its producer waits for it
		producers.Go(func() {
			for n := i; n < len(packages); n += importers {
				_, _ = fmt.Fprintf(stdin, "%s\n", packages[n]) // the exit code tells
				time.Sleep(time.Millisecond)
			}
			_ = stdin.Close()
			last := ""
			for said.Scan() {
				last = said.Text()
			}
			if err := cmd.Wait(); err != nil {
				errs[i] = fmt.Errorf("import: %w: %s", err, last)
			}
		})
	}
	return func() error { producers.Wait(); return errors.Join(errs...) }, nil
}

// follow reads the watcher's output, and kills the leader halfway through.
func (s *stage) follow(commits *bufio.Scanner, total int, leader *exec.Cmd) (times timeline, err error) {
	var version int64
	keys := map[string]bool{}
	for len(keys) < total && commits.Scan() {
		var commit hostd.Commit
		if version++; json.Unmarshal(commits.Bytes(), &commit) != nil || commit.Version != version {
			return times, fmt.Errorf("the watcher said %.200s in place of version %d", commits.Text(), version)
		}
		for _, change := range commit.Changes {
			keys[change.Key] = true
			times.heard = append(times.heard, time.Now())
		}
		if times.killed.IsZero() && len(times.heard) >= total/2 {
			times.killed, err = time.Now(), leader.Process.Kill()
			fmt.Printf("SIGKILL to the leader, pid %d, after %d rows\n", leader.Process.Pid, len(times.heard))
		}
	}
	return times, err
}
