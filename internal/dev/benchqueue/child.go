package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
)

// orderVariable holds an order, as JSON, in the environment of a child.
const orderVariable = "BENCHQUEUE_ORDER"

// role says what a child does.
type role string

const (
	roleAdder      role = "adder"
	roleWorker     role = "worker"
	roleIdleWorker role = "idle worker"
	roleClaimer    role = "claimer"
)

// order is all that a child is told.
type order struct {
	Role   role
	System system
	Path   string
	Config config
}

// child is this program in another process. All that it prints is numbers, one on a line.
type child struct {
	order order
	cmd   *exec.Cmd
	in    io.Writer
	out   *bufio.Reader
}

// startChild returns once the child has opened the database. It inherits the files, from descriptor 3 on.
func startChild(ctx context.Context, o order, files ...*os.File) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr, cmd.ExtraFiles = append(os.Environ(), orderVariable+"="+string(encoded)), os.Stderr, files
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{o, cmd, in, bufio.NewReader(out)}
	if _, err := c.read(); err != nil {
		c.kill()
		return nil, err
	}
	return c, nil
}

func (c *child) read() (n int64, err error) {
	if _, err := fmt.Fscanln(c.out, &n); err != nil {
		return 0, fmt.Errorf("the %s of %s did not answer: %w", c.order.Role, c.order.System, err)
	}
	return n, nil
}

// added asks how many jobs the child has added. It fails if the child has ended.
func (c *child) added() (int64, error) {
	if _, err := fmt.Fprintln(c.in); err != nil {
		return 0, fmt.Errorf("the %s of %s has ended: %w", c.order.Role, c.order.System, err)
	}
	return c.read()
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// runChild is the main function of a child.
func runChild(ctx context.Context, encoded string) error {
	var o order
	if err := json.Unmarshal([]byte(encoded), &o); err != nil {
		return err
	}
	q, err := o.System.open(ctx, o.Path)
	if err != nil {
		return err
	}
	defer q.close()
	var added atomic.Int64
	fmt.Println(added.Load())
	go func() {
		for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
			fmt.Println(added.Load())
		}
		os.Exit(1) // the parent is gone
	}()
	switch o.Role {
	case roleAdder:
		return runAdder(ctx, q, &added)
	case roleWorker:
		return runWorker(ctx, q, o.Config)
	case roleIdleWorker:
		return runIdleWorker(ctx, q)
	case roleClaimer:
		return runClaimer(ctx, q)
	}
	return fmt.Errorf("there is no role %q", o.Role)
}
