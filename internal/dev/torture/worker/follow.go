package main

import (
	"context"
	"errors"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

func (w *worker) watch() {
	for commit, err := range w.db.Watch(context.Background(), hostd.Since(0)) {
		if !errors.Is(err, hostd.ErrClosed) {
			w.say(orders.Report{Topic: orders.Heard, Version: commit.Version, ID: commit.ID}, err)
		}
	}
}

func (w *worker) followTop() error {
	var rows []hostd.Row[orders.Register]
	for update, err := range hostd.NewCollection[orders.Register](w.db, orders.Registers).Live(context.Background(), orders.TopQuery) {
		if err != nil {
			return err
		}
		rows = update.Apply(rows)
		var tags []int64
		for _, row := range rows {
			tags = append(tags, row.Value.Tag)
		}
		w.viewMu.Lock()
		w.view.Top, w.view.TopVersion = tags, update.Version
		w.viewMu.Unlock()
	}
	return errors.New("the live query ended without an error")
}

func (w *worker) followLedger() error {
	for result, err := range w.db.LiveSQL(context.Background(), `SELECT count(*) FROM ledger`) {
		if err != nil {
			return err
		}
		w.viewMu.Lock()
		w.view.Entries, w.view.EntriesVersion = result.Rows[0].Values[0].(int64), result.Version
		w.viewMu.Unlock()
	}
	return errors.New("the live SQL ended without an error")
}

func (w *worker) look() *orders.View {
	w.viewMu.Lock()
	defer w.viewMu.Unlock()
	return new(w.view)
}
