package system_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/lockmgr"
)

func fairLock(t testing.TB, dir string) *system.FairLock {
	lock := system.NewFairLock(filepath.Join(dir, "lock"), filepath.Join(dir, "gate"), func(path string) (*os.File, error) {
		return os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	})
	t.Cleanup(lock.Close)
	return lock
}

func TestAWaiterGetsTheLockWhenItIsReleased(t *testing.T) {
	dir := t.TempDir()
	first, second := fairLock(t, dir), fairLock(t, dir)
	if !first.Try() || second.Try() {
		t.Fatal("just the first should have got the lock")
	}
	granted, _ := second.Request()
	first.Release()
	<-granted
	if first.Try() {
		t.Error("both have the lock")
	}
	second.Release()
	if !first.Try() {
		t.Error("the lock is not free after its release")
	}
}

func TestAnAbandonedWaitDoesNotKeepTheLock(t *testing.T) {
	dir := t.TempDir()
	first, second := fairLock(t, dir), fairLock(t, dir)
	first.Try()
	second.Try()
	second.Request()
	second.Release()
	first.Release()
	if !first.Try() {
		granted, _ := first.Request()
		<-granted
	}
	if second.Try() {
		t.Error("both have the lock")
	}
}

func TestABusyHolderHasOnlyATurn(t *testing.T) {
	dir := t.TempDir()
	busy, waiter := fairLock(t, dir), fairLock(t, dir)
	if !busy.Try() || waiter.Try() {
		t.Fatal("just the first should have got the lock")
	}
	granted, _ := waiter.Request()
	for busy.Release(); busy.Try(); {
		busy.Release()
	}
	<-granted
}

func TestALockThatIsKeptForMoreUseIsLetGo(t *testing.T) {
	dir := t.TempDir()
	busy, waiter := fairLock(t, dir), fairLock(t, dir)
	useOften := func() {
		for range 10 {
			busy.Try()
			busy.Release()
		}
	}
	useOften()
	if busy.Yield(); !waiter.Try() {
		t.Fatal("it is held after Yield")
	}
	waiter.Release()
	waiter.Yield()
	if useOften(); !waiter.Try() {
		granted, _ := waiter.Request()
		<-granted // at the end of the turn
	}
}

func TestALockWithoutFilesIsAlwaysFree(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	if first, second := fairLock(t, missing), fairLock(t, missing); !first.Try() || !second.Try() {
		t.Error("a lock that cannot be made keeps writers out")
	}
}

// BenchmarkLockAndUnlock shows what keeping the files open gains on each commit.
func BenchmarkLockAndUnlock(b *testing.B) {
	b.Run("FairLock", func(b *testing.B) {
		lock := fairLock(b, b.TempDir())
		for b.Loop() {
			lock.Try()
			lock.Release()
		}
	})
	b.Run("lockmgr", func(b *testing.B) {
		locks := lockmgr.New(b.TempDir())
		for b.Loop() {
			lock, err := locks.Lock(b.Context(), "writer", lockmgr.Exclusive)
			if err != nil {
				b.Fatal(err)
			}
			_ = lock.Unlock()
		}
	})
}
