package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// BenchmarkIdleRPC measures a leader and a follower that each keep a live query
// of 100 rows out of 1,000. It needs the real binary, which scripts/bench-idle
// builds: the test binary is larger.
func BenchmarkIdleRPC(b *testing.B) {
	const window = 30 * time.Second
	bin := os.Getenv("HOSTD_BENCH_BIN")
	if bin == "" {
		b.Skip("run scripts/bench-idle")
	}
	b.Setenv("PATH", bin)
	db := newPath(b)
	members := map[string]*running{"leader": joined(b, db), "follower": joined(b, db)}
	for i := range 1000 {
		members["follower"].request(1, "commit", fmt.Sprintf(`{"ops":[{"op":"put","collection":"c","key":%d,"value":{"n":%[1]d,"text":"%0180d"}}]}`, i, 0))
		members["follower"].expect(`"version"`)
	}
	before := map[string]time.Duration{}
	for _, r := range members {
		r.request(2, "live", `{"collection":"c","orderBy":"n desc","limit":100}`)
		r.expect(`"rows":[{"key":"999"`)
	}
	time.Sleep(2 * time.Second)
	for name, r := range members {
		before[name] = cpuTime(b, r.cmd.Process.Pid)
	}
	time.Sleep(window)
	for name, r := range members {
		b.ReportMetric(100*float64(cpuTime(b, r.cmd.Process.Pid)-before[name])/float64(window), name+"-%core")
		b.ReportMetric(float64(procNumber(b, fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid), "VmRSS:"))*1024/1e6, name+"-MB")
	}
	b.ReportMetric(0, "ns/op")
}

// cpuTime sums the scheduler's nanoseconds, as clock ticks are too coarse for so little.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		total += time.Duration(procNumber(b, thread, ""))
	}
	if total == 0 {
		b.Fatal("this kernel keeps no scheduler statistics")
	}
	return total
}

// procNumber returns the number that follows a label in a file.
func procNumber(b *testing.B, path, label string) (n int64) {
	text, err := os.ReadFile(path)
	if _, rest, _ := strings.Cut(string(text), label); err == nil {
		_, err = fmt.Sscan(rest, &n)
	}
	if err != nil {
		b.Fatal(err)
	}
	return n
}
