package command

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const guest = owner - 1

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (s site) wantNoSidecars() {
	s.t.Helper()
	if files, _ := filepath.Glob(s.path + "-[ws]*"); files != nil {
		s.t.Errorf("there are %v", files)
	}
}

func TestAReadWithoutWritePermissionNeverLocksTheOwnerOut(t *testing.T) {
	for reader, mode := range map[uint32]os.FileMode{guest: 0o644, owner: 0o444} {
		s := ownedSite(t)
		s.as(owner).expect(0, "", "put", "c", "a", "{}")
		noError(t, os.Chmod(filepath.Dir(s.path), 0o777|os.ModeSticky), os.Chmod(s.path, mode))
		s.as(reader).expect(0, `"key":"a"`, "get", "c", "a")
		s.as(reader).expect(0, `"n":1`, "sql", "select count(*) as n from hostd_documents")
		remedy := map[uint32]string{guest: "sudo chown", owner: "chmod u+rw"}[reader]
		s.as(reader).expect(1, remedy, "put", "c", "b", "{}")
		s.as(reader).expect(1, remedy, "doctor")
		s.wantNoSidecars()
		noError(t, os.Chmod(s.path, 0o644))
		s.as(owner).expect(0, "", "put", "c", "b", "{}")
	}
}

func TestAGuestWhoStaysSeesTheOwnersLaterCommits(t *testing.T) {
	s := ownedSite(t)
	s.as(owner).expect(0, "", "put", "c", "a", "{}")
	watch := s.as(guest).start("watch", "--since", "0")
	watch.await(`"key":"a"`)
	live := s.as(guest).start("sql", "--live", "select count(*) as n from hostd_documents")
	live.await(`"n":1`)
	s.as(owner).expect(0, "", "put", "c", "b", "{}")
	watch.await(`"key":"b"`)
	live.await(`"n":2`)
	s.as(owner).start("serve").await("as leader")
	s.as(owner).expect(0, "", "put", "c", "c", "{}")
	watch.await(`"key":"c"`)
	live.await(`"n":3`)
}

func TestWhatAnotherProgramsReadLeftIsMendedOrNamed(t *testing.T) {
	s := ownedSite(t)
	s.as(owner).expect(0, "", "put", "c", "a", "{}")
	leave := func(uid int, mode os.FileMode) {
		for _, path := range []string{s.path + "-wal", s.path + "-shm"} {
			noError(t, os.WriteFile(path, nil, mode), os.Chown(path, uid, uid))
		}
	}
	leave(owner, 0o444)
	s.as(owner).expect(0, "", "put", "c", "b", "{}")
	leave(guest, 0o644)
	s.as(owner).expect(0, "", "put", "c", "c", "{}")

	leave(guest, 0o644)
	noError(t, os.Chown(filepath.Dir(s.path), 0, 0), os.Chmod(filepath.Dir(s.path), 0o777|os.ModeSticky))
	remedy := fmt.Sprintf("sudo chown %d:%d '%s-wal' '%s-shm'", owner, owner, s.path, s.path)
	s.as(owner).expect(1, remedy, "put", "c", "d", "{}")
	s.as(owner).expect(1, remedy, "doctor")
	s.expect(1, remedy, "doctor")
}

func TestAFirstRunUnderSudoLeavesTheUserInChargeOrGivesTheChown(t *testing.T) {
	s := ownedSite(t)
	s.expect(0, "", "put", "c", "a", "{}")
	s.as(owner).expect(1, fmt.Sprintf("sudo chown %d:%d '%s'", owner, owner, s.path), "put", "c", "b", "{}")
	noError(t, os.Chown(s.path, owner, owner))
	s.as(owner).expect(0, "", "put", "c", "b", "{}")

	s = ownedSite(t)
	s.adjust = func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, fmt.Sprint("SUDO_UID=", owner)) }
	s.expect(0, "", "put", "c", "a", "{}")
	s.as(owner).start("serve").await("as leader")
	s.as(owner).expect(0, "", "put", "c", "b", "{}")
}

func TestAClosedDatabaseIsReadAndBackedUpFromAReadOnlyDirectory(t *testing.T) {
	for _, killed := range []bool{false, true} {
		s, elsewhere := ownedSite(t), ownedSite(t)
		leader := s.as(owner).start("serve")
		leader.await("as leader")
		s.as(owner).expect(0, "", "put", "c", "a", "{}")
		leader.signal(map[bool]syscall.Signal{false: syscall.SIGTERM, true: syscall.SIGKILL}[killed])
		_ = leader.Wait()
		noError(t, os.RemoveAll(s.path+"-shm"), os.RemoveAll(s.path+"-hostd"), os.Chmod(filepath.Dir(s.path), 0o555))
		for _, reader := range []uint32{owner, guest} {
			s.as(reader).expect(0, `"key":"a"`, "get", "c", "a")
		}
		s.as(owner).expect(1, "is read-only", "put", "c", "b", "{}")
		s.as(owner).expect(1, "is read-only", "doctor")
		s.as(owner).expect(0, "", "backup", elsewhere.path)
		elsewhere.as(owner).expect(0, `"key":"a"`, "get", "c", "a")
	}
}

func TestRunningOutOfDescriptorsIsNamed(t *testing.T) {
	s := newSite(t)
	s.expect(0, "", "put", "c", "a", "{}")
	refused := 0
	for limit := 6; limit < 20; limit++ {
		out, err := exec.Command("sh", "-c", `ulimit -n "$1" && exec hostd --timeout 2s --db "$2" incr c a n`, "sh", fmt.Sprint(limit), s.path).CombinedOutput()
		if err == nil || !bytes.HasPrefix(out, []byte("hostd:")) { // Go's runtime needs a few itself
			continue
		}
		if refused++; !bytes.Contains(out, []byte("too many open files")) || !bytes.Contains(out, []byte("ulimit -n")) {
			t.Errorf("with %d descriptors: %s", limit, out)
		}
	}
	if refused == 0 {
		t.Error("no limit was low enough")
	}
}

func TestAFileMountedAloneIsNotWritten(t *testing.T) {
	needRoot(t)
	host, container := newSite(t), newSite(t)
	noError(t, os.WriteFile(container.path, nil, 0o600))
	inside := func(words string, args ...string) {
		t.Helper()
		cmd := exec.Command("sh", append([]string{"-c", `mount --bind "$1" "$2" && shift && exec hostd --timeout 1s --db "$@"`, "sh", host.path, container.path}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), words) {
			t.Errorf("hostd %s said %q; want %q", args, out, words)
		}
	}
	host.expect(0, "", "put", "c", "a", "{}")
	inside(`"key":"a"`, "get", "c", "a")
	inside("mount its directory", "put", "c", "b", "{}")
	inside("mount its directory", "doctor")
	host.start("serve").await("as leader")
	inside("open with another -wal", "get", "c", "a")
	container.wantNoSidecars()
}

func TestDoctorFindsAForeignWALAndLeavesItAlone(t *testing.T) {
	s, other := newSite(t), newSite(t)
	other.expect(0, "", "put", "c", "theirs", "{}")
	leader := s.start("serve")
	leader.await("as leader")
	s.expect(0, "", "put", "c", "a", "{}")
	leader.signal(syscall.SIGKILL)
	_ = leader.Wait()
	noError(t, os.Rename(other.path, s.path))
	s.expect(1, "is still the old file's", "doctor")
	s.expect(0, "hostd: warning: "+s.path+" was moved, deleted or replaced", "get", "c", "theirs")
	s.expect(1, "has the last commits of a database that was at this path", "doctor")
}

func TestGitIgnoresTheRuntimeDirectory(t *testing.T) {
	s := newSite(t)
	s.start("serve").await("as leader")
	git := exec.Command("sh", "-c", `git init -q && git status --short --untracked-files=all`)
	git.Dir = filepath.Dir(s.path)
	if out, err := git.CombinedOutput(); err != nil || strings.Contains(string(out), "-hostd") || !strings.Contains(string(out), "-wal") {
		t.Errorf("git says %s (%v)", out, err)
	}
}

func TestAReplacedFileIsSafeWhereTheSystemListsNoLocks(t *testing.T) {
	needRoot(t)
	for _, replace := range []string{"mv", "cp"} {
		s := newSite(t)
		s.expect(0, "", "put", "c", "a", `{"from":"backup"}`)
		s.expect(0, "", "backup", s.path+".in")
		leader := s.start("serve")
		leader.await("as leader")
		s.expect(0, "", "put", "c", "a", `{"from":"later"}`)
		blind := exec.Command("sh", "-c", `mount --bind /dev/null /proc/locks && "$1" "$2.in" "$2" && exec hostd --db "$2" put c new {}`, "sh", replace, s.path)
		blind.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := blind.CombinedOutput(); err != nil {
			t.Fatalf("after %s: %v: %s", replace, err, out)
		}
		leader.signal(syscall.SIGTERM)
		_ = leader.Wait()
		s.expect(0, "backup", "get", "c", "a")
		s.expect(0, "", "get", "c", "new")
		if out, _ := s.try("doctor"); !strings.Contains(out, `"check":"integrity","ok":true`) {
			t.Errorf("after %s: %s", replace, out)
		}
	}
}
