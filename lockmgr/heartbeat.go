package lockmgr

import (
	"os"
	"time"
)

// Touch sets the time of the lock's file, to show others that its holder runs.
func (l *Lock) Touch() error {
	now := time.Now()
	return os.Chtimes(l.file.Path(), now, now)
}

// Touched returns when a lock's file was made or last touched, and whether there is one.
func (m *Manager) Touched(name string) (time.Time, bool) {
	info, err := os.Stat(m.path(name))
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}
