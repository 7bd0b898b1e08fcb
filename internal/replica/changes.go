package replica

import (
	"context"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/wait"
	"github.com/hostd/hostd/ipcbus"
)

// topicSync carries empty hints that a scope's status has changed with no commit.
const topicSync = "sync"

func (y *Syncs) announce() {
	y.listeners.Range(func(c, _ any) bool {
		c.(wait.Signal).Notify()
		return true
	})
	y.member.Bus().Hint(topicSync)
}

// changes returns a channel that receives after each commit and each hint. A
// poll stands in for hints that are lost, and for owners that die without one.
func (y *Syncs) changes() (changed <-chan struct{}, stop func()) {
	const poll = time.Second
	news := wait.NewSignal()
	y.listeners.Store(news, nil)
	unsubscribe := y.member.Bus().Subscribe(topicSync, func(ipcbus.Message) { news.Notify() })
	ctx, cancel := context.WithCancel(y.member.Life())
	version, _ := y.member.Version(ctx) // from 0, the reader only has more to read
	reader := y.member.Log().Follow(version)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			quiet, cancel := context.WithTimeout(ctx, poll)
			if _, err := reader.Next(quiet); err != nil {
				<-quiet.Done()
			}
			cancel()
			news.Notify()
		}
	})
	return news, func() {
		cancel()
		running.Wait()
		reader.Close()
		unsubscribe()
		y.listeners.Delete(news)
	}
}
