package dbfiles

import (
	"fmt"

	"github.com/hostd/hostd/internal/system"
)

const stampAttribute = "hostd.files"

// Stamp is on a -wal and its -shm, and says what they were made for.
type Stamp struct {
	names
	Base Base
}

// names has the [system.FileState.Key] of each file.
type names struct{ db, wal, shm string }

func (f Files) names() names { return names{f.DB.Key(), f.WAL.Key(), f.Shm.Key()} }

// Base is what the main file had when its WAL was still empty. It is zero if no member saw that.
type Base struct {
	Identity string
	Version  int64
}

// Base is the base that the WAL is stamped with.
func (f Files) Base() Base { return f.walStamp.Base }

const stampFormat = "%s %s %s %q %d"

func readStamp(path string) (s Stamp) {
	if _, err := fmt.Sscanf(system.Attribute(path, stampAttribute), stampFormat, &s.db, &s.wal, &s.shm, &s.Base.Identity, &s.Base.Version); err != nil {
		return Stamp{}
	}
	return s
}

// Stamp records that the files belong together, and returns the WAL's base. The
// caller has them open, and read current through them before it looked.
func (f Files) Stamp(current Base) Base {
	f.claimHome(true)
	base := f.Base()
	outdated := base != Base{} && (base.Identity != current.Identity || base.Version > current.Version) // by a restore through SQLite
	if f.Stamped() && !outdated {
		return base
	}
	if base = (Base{}); f.WAL.Size == 0 {
		base = current
	}
	n := f.names()
	for _, path := range []string{f.WALPath(), f.ShmPath()} {
		// Without a stamp, the next member goes by the contents.
		_ = system.SetAttribute(path, stampAttribute, fmt.Sprintf(stampFormat, n.db, n.wal, n.shm, base.Identity, base.Version), true)
	}
	return base
}
