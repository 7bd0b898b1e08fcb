package command

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/system"
)

func init() {
	commands["hostd-in-sandbox"] = inSandbox
	commands["dial-as-other-user"] = dialAsOtherUser
}

// inSandbox is hostd with one system call refused, as by a coding agent's sandbox.
func inSandbox() {
	call := map[string][2]uint32{
		"socket": {unix.SYS_SOCKET, uint32(unix.EPERM)}, "bind": {unix.SYS_BIND, uint32(unix.EPERM)},
		"connect": {unix.SYS_CONNECT, uint32(unix.EPERM)}, "inotify": {unix.SYS_INOTIFY_INIT1, uint32(unix.EMFILE)},
		"connect, as if missing": {unix.SYS_CONNECT, uint32(unix.ENOENT)}, "connect, as if dead": {unix.SYS_CONNECT, uint32(unix.ECONNREFUSED)},
	}[os.Getenv("REFUSE")]
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call[0], Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | call[1]},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		panic(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		panic(errno)
	}
	runHostd()
}

func (s site) refusing(call string) site {
	s.adjust = func(cmd *exec.Cmd) { cmd.Args[0], cmd.Env = "hostd-in-sandbox", append(cmd.Env, "REFUSE="+call) }
	return s
}

func TestASandboxedMemberStillWritesAndWatches(t *testing.T) {
	const incr = `{"ops":[{"op":"incr","collection":"c","key":"k","field":"n"}]}`
	for call, modes := range map[string][2]string{
		"socket": {"direct", "direct"}, "connect": {"direct", "direct"}, "bind": {"direct", "follower"}, "inotify": {"leader", "leader"},
	} {
		t.Run(call, func(t *testing.T) {
			s := newSite(t)
			confined := s.refusing(call).start("rpc")
			confined.request("status", "{}")
			confined.await(`"mode":"` + modes[0])
			confined.request("watch", "{}")
			confined.await(`"subscription"`)

			free := s.start("rpc")
			free.request("watch", "{}")
			free.await(`"subscription"`)
			for i, write := range []func(){
				func() { confined.request("commit", incr) },
				func() { free.request("commit", incr) },
				func() { s.refusing("socket").expect(0, `"version":3`, "incr", "c", "k", "n") },
			} {
				write()
				confined.await(fmt.Sprintf(`"value":{"n":%d}`, i+1))
				free.await(fmt.Sprintf(`"value":{"n":%d}`, i+1))
			}
			confined.request("status", "{}")
			confined.await(`"mode":"` + modes[1])
			if leader := s.status().Leader; leader == nil || leader.Term != 1 {
				t.Errorf("the leader is %+v, want the first", leader)
			}
		})
	}
}

// needRoot skips a test that must change user or mount, except in CI.
func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 && os.Getenv("CI") != "" {
		t.Fatal("this test needs root")
	} else if os.Geteuid() != 0 {
		t.Skip("this test needs root")
	}
}

const owner, stranger = 54321, 54322

// ownedSite is a site in a directory that is the owner's, and open to all.
func ownedSite(t *testing.T) site {
	needRoot(t)
	s := newSite(t)
	dir := filepath.Dir(s.path)
	for _, err := range []error{os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777), os.Chown(dir, owner, owner)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s site) as(uid uint32) site {
	s.adjust = func(cmd *exec.Cmd) {
		cmd.Path, cmd.Dir = "/proc/self/exe", "/" // the binary's directory is root's alone
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	}
	return s
}

func TestARunAsRootLeavesTheOwnerInCharge(t *testing.T) {
	s := ownedSite(t)
	s.as(owner).expect(0, "", "incr", "c", "k", "n")
	if err := os.RemoveAll(s.path + "-hostd"); err != nil {
		t.Fatal(err)
	}
	root := s.start("serve")
	root.await("as leader")
	s.as(owner).expect(0, `"mode":"follower"`, "status")
	s.expect(0, "", "incr", "c", "k", "n")
	root.signal(syscall.SIGKILL)
	_ = root.Wait()
	if err := filepath.Walk(filepath.Dir(s.path), func(path string, info fs.FileInfo, err error) error {
		if uid, _ := system.Owner(info); uid != owner {
			t.Errorf("%s belongs to user %d", path, uid)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	s.as(owner).start("serve").await("as leader")
	s.as(owner).expect(0, `"results":[3]`, "incr", "c", "k", "n")
}

// dialAsOtherUser says whether the hub at its argument hangs up at once.
func dialAsOtherUser() {
	conn, err := net.Dial("unix", os.Args[1])
	if err == nil {
		_, _ = conn.Write([]byte("\x00\x00\x00\x18\x82\xa4kind\xa5hello\xa4body\xc4\x05\x81\xa1x\xa1y")) // a hello of version 0, which gets an answer
		var n int
		n, err = conn.Read(make([]byte, 1))
		fmt.Println("connected, and read", n)
	}
	fmt.Println(err)
}

func TestAnotherUserCannotGetOntoTheBus(t *testing.T) {
	s := ownedSite(t)
	s.as(owner).expect(0, "", "incr", "c", "k", "n")
	if err := os.Chmod(s.path, 0o666); err != nil {
		t.Fatal(err)
	}
	s.as(owner).start("serve").await("as leader")
	s.as(stranger).expect(0, "only its owner gets onto the bus", "status")
	s.as(stranger).expect(0, `"results":[2]`, "incr", "c", "k", "n")

	sockets, _ := filepath.Glob(s.path + "-hostd/hub-*")
	dial := func(uid uint32, want string) {
		t.Helper()
		cmd := s.as(uid).command(filepath.Base(sockets[0]))
		cmd.Args[0], cmd.Dir = "dial-as-other-user", filepath.Dir(sockets[0])
		if out, err := cmd.CombinedOutput(); !strings.Contains(fmt.Sprint(string(out), err), want) {
			t.Errorf("user %d got %q, %v; want %q", uid, out, err, want)
		}
	}
	dial(stranger, "permission denied")
	if os.Chmod(filepath.Dir(sockets[0]), 0o777) != nil || os.Chmod(sockets[0], 0o777) != nil {
		t.Fatal("cannot open the socket up")
	}
	dial(stranger, "connected, and read 0")
	dial(owner, "connected, and read 1")
}

func TestAReadOnlyDirectoryIsNamed(t *testing.T) {
	s := ownedSite(t)
	dir := filepath.Dir(s.path)
	if err := os.Chmod(dir, 0o555); err != nil {
		t.Fatal(err)
	}
	s.as(owner).expect(1, "the directory "+dir+" is read-only", "put", "c", "k", "{}")
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("the directory has %v", files)
	}
}

func TestAFullDiskFailsWritesUntilThereIsRoom(t *testing.T) {
	needRoot(t)
	if os.Getenv("OWN_MOUNTS") == "" { // so that no mount can outlive the test
		binary, _ := os.Executable()
		cmd := exec.Command(binary, "-test.run", "^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), "OWN_MOUNTS=1"), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	s := newSite(t)
	dir := filepath.Dir(s.path)
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	ballast := filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 3<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	leader := s.start("serve")
	leader.await("as leader")
	acknowledged, document := 0, `{"a":"`+strings.Repeat("x", 60_000)+`"}`
	for ; ; acknowledged++ {
		if _, code := s.try("put", "c", fmt.Sprint(acknowledged), document); code != 0 {
			break
		}
	}
	s.expect(1, "is full: free some space", "put", "c", "more", document)
	leader.signal(syscall.SIGKILL)
	s.expect(1, "is full: free some space", "put", "c", "more", document)
	s.expect(0, fmt.Sprintf(`"rows":%d`, acknowledged), "collections")
	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	s.expect(0, fmt.Sprintf(`"version":%d`, acknowledged+1), "put", "c", "more", document)
	s.expect(0, "the rows agree with the log", "doctor")
}
