package leader

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
)

// The leader's socket and lock are named <prefix><inode>-<term>. With the term
// in the name, a stopped leader's are in nobody's way; with the inode, nor are
// those of a database that was replaced.
const (
	socketPrefix = "hub-"
	lockPrefix   = "leader-"
)

func (m *Member) socketPath(term int64) string {
	return filepath.Join(m.Dir.Path, fmt.Sprintf("%s%x-%d", socketPrefix, m.File.Inode(), term))
}

func (m *Member) lockName(term int64) string {
	return fmt.Sprintf("%s%x-%d", lockPrefix, m.File.Inode(), term)
}

// termFile is a socket or lock of some leader.
type termFile struct {
	path  string
	inode uint64
	term  int64
}

func termFiles(dir, prefix string) []termFile {
	entries, _ := os.ReadDir(dir)
	var files []termFile
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".lock"), prefix); ok {
			inode, term, _ := strings.Cut(name, "-")
			file := termFile{path: filepath.Join(dir, entry.Name())}
			file.inode, _ = strconv.ParseUint(inode, 16, 64)
			file.term, _ = strconv.ParseInt(term, 10, 64)
			files = append(files, file)
		}
	}
	return files
}

// sweep removes the files of earlier terms and earlier databases.
func (m *Member) sweep(term int64) {
	for _, file := range append(termFiles(m.Dir.Path, socketPrefix), termFiles(m.Dir.LocksPath(), lockPrefix)...) {
		if file.inode != m.File.Inode() || file.term < term {
			_ = os.Remove(file.path) // what stays is only litter
		}
	}
}

// awaitPredecessors waits while the members of a replaced database still use
// the -wal and -shm at its path: SQLite would mix them into the new file. They
// notice within a poll, and remove both.
func (m *Member) awaitPredecessors(ctx context.Context) error {
	path := m.File.Path()
	id, err := system.Identify(path)
	if err != nil || !slices.ContainsFunc(termFiles(m.Dir.Path, socketPrefix), func(f termFile) bool { return f.inode != id.Inode }) {
		return nil //nolint:nilerr // a missing file has no predecessor to fear
	}
	ctx, cancel := context.WithTimeout(ctx, 3*slowPoll)
	defer cancel()
	for {
		old := system.Holders(path + "-shm")
		if len(old) == 0 || m.File.Empty() || len(system.Holders(path)) > 0 {
			return nil
		}
		select {
		case <-time.After(fastPoll):
		case <-ctx.Done():
			return protocol.Errorf(protocol.Failed, "%s was replaced, but the old file's -wal and -shm are still in use by %s", path, old[0])
		}
	}
}
