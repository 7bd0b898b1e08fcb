package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd"
)

// interrupted is the cause of the command's context when a signal ends it.
type interrupted syscall.Signal

func (i interrupted) Error() string { return syscall.Signal(i).String() }

// signals owns the command's open databases, so that no signal catches one of
// them holding a lock.
type signals struct {
	// mu guards dbs, and is held while one is opened or closed, and while the
	// process is stopped.
	mu  sync.Mutex
	dbs []*hostd.DB

	quit context.CancelCauseFunc
}

// listen returns a context that ends on the first request to quit. A second
// one kills the process.
func (s *signals) listen() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	s.quit = cancel
	quits := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
	caught := make(chan os.Signal, 4)
	for _, sig := range append(quits, syscall.SIGTSTP, syscall.SIGPIPE) {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(caught, sig)
		}
	}
	go func() {
		for sig := range caught {
			switch sig {
			case syscall.SIGPIPE: // the write fails with EPIPE, and the command closes in good order
			case syscall.SIGTSTP:
				s.suspend()
			default:
				signal.Reset(quits...)
				cancel(interrupted(sig.(syscall.Signal)))
			}
		}
	}()
	return ctx
}

// quitWithReader ends the command once nobody reads its output. One that follows
// a quiet database would otherwise keep "| head" waiting for its next line.
func (s *signals) quitWithReader() {
	if info, err := os.Stdout.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return
	}
	go func() {
		out := []unix.PollFd{{Fd: int32(syscall.Stdout), Events: unix.POLLHUP}}
		for {
			if _, err := unix.Poll(out, -1); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		if out[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			s.quit(interrupted(syscall.SIGPIPE))
		}
	}()
}

// suspend is Ctrl-Z: hand over, stop, and rejoin when continued.
func (s *signals) suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, db := range s.dbs {
		// This waits only for the member's own transaction, which has its deadline.
		if resume, err := db.Pause(context.Background()); err == nil {
			defer resume()
		}
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
}

func (s *signals) open(ctx context.Context, path string, options []hostd.Option) (*hostd.DB, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	db, err := hostd.Open(ctx, path, options...)
	if err == nil {
		s.dbs = append(s.dbs, db)
	}
	return db, err
}

func (s *signals) closeAll() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, db := range s.dbs {
		err = errors.Join(err, db.Close())
	}
	s.dbs = nil
	return err
}
