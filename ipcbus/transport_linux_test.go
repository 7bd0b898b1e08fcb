package ipcbus

import (
	"encoding/binary"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkRawSocketCalls sends a message to another process and back, in three ways:
//
//	raw       readNow and writeNow, as the bus does
//	ordinary  the same, but with system calls that the scheduler is told of
//	net       package net alone, whose Write may block, so the flusher makes it
//
// They take turns in short batches, so that other load on the machine falls on
// all. It reports the time of a round trip, the CPU that it takes in both
// processes together, and its allocations in this one. In "spaced" the processes
// go idle between round trips, as they do while a commit is flushed.
func BenchmarkRawSocketCalls(b *testing.B) {
	if calls := os.Getenv(echoVariable); calls != "" {
		echo(b, calls)
		return
	}
	b.Run("busy", func(b *testing.B) { compareCalls(b, 0) })
	b.Run("spaced", func(b *testing.B) { compareCalls(b, time.Millisecond) })
}

const (
	echoVariable = "IPCBUS_ECHO" // makes the benchmark the other process, with these calls
	topicCPU     = "cpu"         // answered with the CPU time of that process
)

func compareCalls(b *testing.B, pause time.Duration) {
	const batch = 100
	clients := []*echoClient{startEcho(b, "raw"), startEcho(b, "ordinary"), startEcho(b, "net")}
	message, trips := Message{Topic: "echo", Body: make([]byte, 200)}, 0
	for b.Loop() {
		for _, c := range clients {
			before := c.cpuOfBoth(b)
			for range batch {
				time.Sleep(pause)
				start := time.Now()
				c.roundTrip(b, message)
				c.elapsed += time.Since(start)
			}
			c.cpu += c.cpuOfBoth(b) - before
		}
		trips += batch
	}
	b.ReportMetric(0, "ns/op") // it would be that of a batch of each
	for _, c := range clients {
		b.ReportMetric(float64(c.elapsed)/float64(trips), c.calls+"-ns/trip")
		b.ReportMetric(float64(c.cpu)/float64(trips), c.calls+"-cpu-ns/trip")
		b.ReportMetric(testing.AllocsPerRun(batch, func() { c.roundTrip(b, message) }), c.calls+"-allocs/trip")
	}
}

type echoClient struct {
	calls        string
	peer         *Peer
	answers      chan Message
	elapsed, cpu time.Duration
}

func startEcho(b *testing.B, calls string) *echoClient {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(b, err)
	near, far := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	defer far.Close()
	self, err := os.Executable()
	must(b, err)
	cmd := exec.Command(self, "-test.run=^$", "-test.bench=^BenchmarkRawSocketCalls$", "-test.benchtime=1x")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), echoVariable+"="+calls), []*os.File{far}, os.Stderr
	c := &echoClient{calls: calls, peer: peerOn(b, near, calls), answers: make(chan Message, 1)}
	must(b, cmd.Start())
	go c.peer.readLoop(func(m Message) { c.answers <- m })
	b.Cleanup(func() {
		must(b, c.peer.Close()) // which ends the other process
		must(b, cmd.Wait())
	})
	return c
}

func (c *echoClient) roundTrip(b *testing.B, m Message) (answer Message) {
	must(b, c.peer.Send(m))
	select {
	case answer = <-c.answers:
	case <-c.peer.Done():
		b.Fatal("the other process has gone")
	}
	return answer
}

func (c *echoClient) cpuOfBoth(b *testing.B) time.Duration {
	return time.Duration(binary.BigEndian.Uint64(c.roundTrip(b, Message{Topic: topicCPU}).Body)) + cpuTime(b)
}

// echo sends each message back, until the connection ends.
func echo(b *testing.B, calls string) {
	p := peerOn(b, os.NewFile(3, "far"), calls)
	p.readLoop(func(m Message) {
		if m.Topic == topicCPU {
			m.Body = binary.BigEndian.AppendUint64(nil, uint64(cpuTime(b)))
		}
		must(b, p.Send(m))
	})
}

// peerOn returns a peer on a connected socket, and closes file.
func peerOn(b *testing.B, file *os.File, calls string) *Peer {
	defer file.Close()
	conn, err := net.FileConn(file)
	must(b, err)
	s, err := newSocket(conn.(*net.UnixConn))
	must(b, err)
	switch calls {
	case "ordinary":
		s = ordinarySocket{s.(*unixSocket)}
	case "net":
		s = netSocket{ordinarySocket{s.(*unixSocket)}}
	}
	return &Peer{conn: newConn(s, peerBacklog), done: make(chan struct{})}
}

// ordinarySocket is the socket as it would be without readNow and writeNow.
type ordinarySocket struct{ *unixSocket }

func (s ordinarySocket) Read(p []byte) (int, error) { return s.UnixConn.Read(p) }

func (s ordinarySocket) tryWrite(p []byte) (written int) {
	_ = s.raw.Write(func(fd uintptr) bool {
		written, _ = unix.Write(int(fd), p)
		return true
	})
	return max(written, 0)
}

// netSocket makes no system call of its own.
type netSocket struct{ ordinarySocket }

func (netSocket) tryWrite([]byte) int { return 0 }

func cpuTime(b *testing.B) time.Duration {
	var t unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t))
	return time.Duration(t.Nano())
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}
