package command

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestATimeoutNamesTheReaderOfAFileThatIsNotInWAL(t *testing.T) {
	s := newSite(t)
	reader, err := sql.Open("sqlite3", s.path)
	if err == nil {
		defer reader.Close()
		_, err = reader.Exec(`CREATE TABLE t(n); BEGIN; SELECT * FROM t`)
	}
	if err != nil {
		t.Fatal(err)
	}
	said := s.expect(5, fmt.Sprintf("by pid %d ", os.Getpid()), "--timeout", "1s", "put", "c", "k", "{}")
	if strings.Count(said, "pid") != 1 {
		t.Errorf("it names another process too: %s", said)
	}
}

func TestATimeoutBlamesNobodyForALockWhoseHolderIsHidden(t *testing.T) {
	s := newSite(t)
	member := joined(t, s.path)
	shm, err := os.OpenFile(s.path+"-shm", os.O_RDWR, 0)
	if err == nil {
		defer shm.Close()
		// SQLite's write lock, in a form that the system lists without a pid, as it does one from outside a container.
		err = unix.FcntlFlock(shm.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK, Start: 120, Len: 1})
	}
	if err != nil {
		t.Fatal(err)
	}
	member.request(1, "migrate", `{"collection":"c","schema":1,"timeoutMs":200}`)
	member.expect(`"kind":"timeout"`, "cannot be seen")
}
