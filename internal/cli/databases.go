package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/hostd/hostd"
)

// databases owns the command's open databases, so that no signal catches one of
// them holding a lock.
type databases struct {
	// mu guards all. It is held while one is opened or closed and while the process
	// is stopped, since a database that is half open or closed cannot be paused.
	mu  sync.Mutex
	all []*hostd.DB
}

func (d *databases) open(ctx context.Context, path string, options []hostd.Option) (*hostd.DB, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	db, err := hostd.Open(ctx, path, options...)
	if err == nil {
		d.all = append(d.all, db)
	}
	return db, err
}

// suspend is Ctrl-Z: hand over, stop, and rejoin when continued.
func (d *databases) suspend(stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, db := range d.all {
		resume, err := db.Pause(context.Background())
		for errors.Is(err, hostd.ErrTimeout) { // the member's own transaction may have a later deadline
			resume, err = db.Pause(context.Background())
		}
		if err == nil {
			defer resume()
		}
	}
	stop()
}

func (d *databases) closeAll() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, db := range d.all {
		err = errors.Join(err, db.Close())
	}
	d.all = nil
	return err
}
