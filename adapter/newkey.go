package adapter

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"
)

// lastKey is the time in this process's latest key, in 4,096ths of a millisecond.
var lastKey struct {
	sync.Mutex
	time int64
}

// newKey returns a UUID of version 7. Writers take turns, so keys sort as their commits do.
func newKey() string {
	now := time.Now()
	lastKey.Lock()
	t := max(lastKey.time+1, now.UnixMilli()<<12|int64(now.Nanosecond()%1e6)<<12/1e6)
	lastKey.time = t
	lastKey.Unlock()
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	random[0] = 0x80 | random[0]&0x3f
	return fmt.Sprintf("%08x-%04x-7%03x-%x-%x", t>>28, t>>12&0xffff, t&0xfff, random[:2], random[2:])
}
