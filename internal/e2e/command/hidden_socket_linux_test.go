package command

import (
	"strings"
	"testing"
	"time"
)

func TestAMemberThatCannotReachALiveLeaderDoesNotDeposeIt(t *testing.T) {
	for _, call := range []string{"connect, as if missing", "connect, as if dead"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			free := joined(t, s.path)
			confined := s.refusing(call).start("rpc")
			confined.request("commit", onePut)
			confined.await(`"version":1`)
			if leader := s.status().Leader; leader == nil || leader.Term != 1 {
				t.Fatalf("the leader is %+v, want the first", leader)
			}
			confined.request("status", "{}")
			confined.await("cannot be reached from here")

			if err := free.cmd.Process.Kill(); err != nil { // which leaves its socket's file
				t.Fatal(err)
			}
			for status := ""; !strings.Contains(status, `"mode":"leader"`); status = confined.lines.Text() {
				confined.request("status", "{}")
				confined.await(`"mode"`)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
}
