package rundir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hostd/hostd/lockmgr"
)

func TestUseOutlastsADeletionOfTheDirectory(t *testing.T) {
	d, tries := Of(filepath.Join(t.TempDir(), "x.db")), 0
	err := d.Use(func() error {
		if tries++; tries < 3 {
			if err := os.RemoveAll(d.Path); err != nil {
				t.Fatal(err)
			}
		}
		lock, err := d.Locks.TryLock("a", lockmgr.Exclusive)
		if err != nil {
			return err
		}
		return lock.Unlock()
	})
	if err != nil || tries != 3 {
		t.Errorf("after %d tries: %v", tries, err)
	}
}

func TestUseGivesUpOnWhatStaysMissing(t *testing.T) {
	d := Of(filepath.Join(t.TempDir(), "gone", "x.db"))
	if err := d.Use(func() error { return nil }); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without a parent: %v", err)
	}
}
