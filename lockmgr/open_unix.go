//go:build unix

package lockmgr

import (
	"os"
	"syscall"
)

// openFlags open a lock's file. Reading is enough to lock it, so users can
// share a file that only one of them may write. A symbolic link in its place is
// refused, or root could be led to create a file anywhere, and a FIFO there
// does not block the open.
const openFlags = os.O_CREATE | os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
