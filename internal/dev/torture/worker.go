package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/protocol"
)

const (
	workerVariable = "HOSTD_TORTURE_WORKER"
	collection     = "registers"
)

// order is one operation. Its tag is unique, and is what a write stores.
type order struct {
	Tag       int64
	Key       string
	Write     bool
	IfVersion *int64
	ChooseID  bool
	Timeout   time.Duration
}

type register struct {
	Tag int64 `json:"tag"`
}

// report answers the order with its tag or, with no tag, passes on a commit that the watch gave.
type report struct {
	Tag     int64
	Read    int64 // the tag that a read found
	Version int64
	ID      string
	Err     *hostd.Error
}

// work is a member that obeys orders on stdin until that ends.
func work(path, mode string) error {
	options := map[string][]hostd.Option{"direct": {hostd.WithoutBus()}, "one-shot": {hostd.OneShot()}}[mode]
	db, err := hostd.Open(context.Background(), path, options...)
	if err != nil {
		return err
	}
	var mu sync.Mutex // guards out
	out := json.NewEncoder(os.Stdout)
	say := func(r report, err error) {
		mu.Lock()
		defer mu.Unlock()
		r.Err = protocol.AsError(err)
		exitOn(out.Encode(r))
	}
	go func() {
		for commit, err := range db.Watch(context.Background(), hostd.Since(0)) {
			if !errors.Is(err, hostd.ErrClosed) {
				say(report{Version: commit.Version, ID: commit.ID}, err)
			}
		}
	}()
	for in := json.NewDecoder(os.Stdin); ; {
		var o order
		if in.Decode(&o) != nil {
			return db.Close()
		}
		ctx, cancel := context.WithTimeout(context.Background(), o.Timeout)
		finish := o.start(ctx, db)
		go func() {
			defer cancel()
			say(finish())
		}()
	}
}

// start sends a write at once, so that writes keep the order of their tags.
func (o order) start(ctx context.Context, db *hostd.DB) (finish func() (report, error)) {
	if !o.Write {
		return func() (report, error) {
			row, err := hostd.NewCollection[register](db, collection).Get(ctx, o.Key)
			if errors.Is(err, hostd.ErrNotFound) {
				err = nil
			}
			return report{Tag: o.Tag, Read: row.Value.Tag, Version: row.Version}, err
		}
	}
	op := hostd.Put(collection, o.Key, register{o.Tag})
	op.IfVersion = o.IfVersion
	var options []hostd.CommitOption
	if o.ChooseID {
		options = append(options, hostd.WithID(string(op.Value)))
	}
	pending := db.Send(ctx, []hostd.Op{op}, options...)
	return func() (report, error) {
		receipt, err := pending.Wait()
		return report{Tag: o.Tag, Version: receipt.Version, ID: receipt.ID}, err
	}
}
