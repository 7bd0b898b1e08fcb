// Command worker is a member in the torture run. It obeys orders on standard
// input until that ends.
//
// It is also compiled against the last release, with the tag hostd_release. So
// outside the files that this tag leaves out, it may use only the API which that has.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

type worker struct {
	db *hostd.DB
	// rest ends the work on the queue and the offers of the job and the source, which duties waits for.
	rest   context.CancelFunc
	duties sync.WaitGroup

	viewMu sync.Mutex // guards view
	view   orders.View

	outMu sync.Mutex // guards out
	out   *json.Encoder
}

var modeOptions = map[orders.Mode][]hostd.Option{
	orders.Direct: {hostd.WithoutBus()}, orders.OneShot: {hostd.OneShot()}, orders.Watcher: {hostd.ReadOnly()},
}

func main() {
	w, mode := &worker{out: json.NewEncoder(os.Stdout)}, orders.Mode(os.Args[2])
	var err error
	w.db, err = hostd.Open(context.Background(), os.Args[1], append(modeOptions[mode], buildOptions...)...)
	if w.say(orders.Report{Topic: orders.Opened}, err); err != nil {
		os.Exit(1)
	}
	w.begin(mode)
	for in := json.NewDecoder(os.Stdin); ; {
		var o orders.Order
		if in.Decode(&o) != nil {
			break
		}
		w.obey(o)
	}
	w.sayIfFailed(w.db.Close())
}

// begin starts what the member does unasked.
func (w *worker) begin(mode orders.Mode) {
	var ctx context.Context
	ctx, w.rest = context.WithCancel(context.Background())
	if mode != orders.Newcomer {
		go w.watch()
		go func() { w.sayIfFailed(w.followTop()) }()
		go func() { w.sayIfFailed(w.followLedger()) }()
	}
	if mode == orders.Standing || mode == orders.Direct {
		w.duties.Go(func() { w.sayIfFailed(w.offerJob(ctx)) })
		w.duties.Go(func() { w.sayIfFailed(w.workQueue(ctx)) })
	}
	if mode == orders.Standing {
		w.duties.Go(func() { w.sayIfFailed(w.offerSource(ctx)) })
	}
}

func (w *worker) say(r orders.Report, err error) {
	if err != nil && !errors.As(err, &r.Err) { // the SQL pool gives the driver's errors, and those of a context
		r.Err = &hostd.Error{Kind: "failed", Message: err.Error()}
	}
	w.outMu.Lock()
	defer w.outMu.Unlock()
	_ = w.out.Encode(r) // if the run is gone, SIGPIPE ends the process
}

func (w *worker) sayIfFailed(err error) {
	if err != nil && !errors.Is(err, hostd.ErrClosed) {
		w.say(orders.Report{Topic: orders.Failed}, err)
	}
}
