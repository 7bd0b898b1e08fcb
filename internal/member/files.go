package member

import (
	"context"
	"time"

	"github.com/hostd/hostd/internal/dbfiles"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/leader"
)

// guardFile lets go of a database that was moved, deleted or replaced, even if
// the member is idle: newcomers wait for that, and it saves the last commits.
func (m *Member) guardFile(life context.Context) {
	for wait.Sleep(life, time.Second) {
		if m.file.Retire() {
			m.log.End(m.file.Check())
			return
		}
	}
}

// awaitPredecessors waits while the members of a replaced database still use an
// unstamped -wal at its path, where the system shows that. They notice within a
// poll, and remove it.
func (m *Member) awaitPredecessors(ctx context.Context) error {
	path := m.file.Path()
	id, err := system.Identify(path)
	if err != nil || !leader.HadOtherFile(m.dir, id.Inode) || dbfiles.Look(path).Stamped() {
		return nil //nolint:nilerr // a missing file has no predecessor to fear
	}
	const limit, poll = 3 * time.Second, 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		old := system.Holders(path + "-shm")
		if len(old) == 0 || m.file.Empty() || len(system.Holders(path)) > 0 {
			return nil
		}
		if !wait.Sleep(ctx, poll) {
			return protocol.Errorf(protocol.Failed, "%s was replaced, but the old file's -wal and -shm are still in use by %s", path, old[0])
		}
	}
}
