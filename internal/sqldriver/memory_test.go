package sqldriver

import (
	"errors"
	"os"
	"testing"
)

func TestTheSweepRemovesOnlyMemoriesThatNobodyUses(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	open := func() *memory {
		m, err := openMemory("")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = m.close() })
		if err := os.WriteFile(m.path(), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		return m
	}
	used, left := open(), open()
	if err := left.lock.Unlock(); err != nil { // as when its process is killed
		t.Fatal(err)
	}
	sweepMemories()
	_, usedErr := os.Stat(used.path())
	_, leftErr := os.Stat(left.dir)
	if usedErr != nil || !errors.Is(leftErr, os.ErrNotExist) {
		t.Errorf("the one in use gives %v, and the one that was left %v", usedErr, leftErr)
	}
}
