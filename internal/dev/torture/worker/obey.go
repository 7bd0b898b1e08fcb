package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/dev/torture/orders"
)

// obey answers an order in the background. It sends a write at once, so that
// writes keep the order of their tags.
func (w *worker) obey(o orders.Order) {
	ctx, cancel := context.WithTimeout(context.Background(), o.Timeout)
	var pending *hostd.Pending
	if o.Kind == orders.Write {
		pending = w.send(ctx, o)
	}
	go func() {
		defer cancel()
		r := orders.Report{Topic: orders.Answer, Tag: o.Tag}
		var err error
		switch o.Kind {
		case orders.Write:
			var receipt hostd.Receipt
			receipt, err = pending.Wait()
			r.Version, r.ID = receipt.Version, receipt.ID
		case orders.Read:
			r.Read, r.Version, err = w.read(ctx, orders.Registers, o.Key)
		case orders.Transact:
			err = w.transact(ctx, o)
		case orders.Enqueue:
			err = w.enqueue(ctx, o)
		case orders.Lock:
			r.Hold, err = w.hold(ctx, o)
		case orders.Demand:
			r.Read, err = w.demand(ctx, fmt.Sprint(o.Tag))
		case orders.Look:
			r.View = w.look()
		case orders.Rest:
			w.rest()
			w.duties.Wait()
		}
		if _, typed := errors.AsType[*hostd.Error](err); err != nil && !typed && ctx.Err() != nil {
			err = &hostd.Error{Kind: "timeout", Message: err.Error()} // database/sql has rolled back
		}
		w.say(r, err)
	}()
}

func (w *worker) send(ctx context.Context, o orders.Order) *hostd.Pending {
	op := hostd.Put(orders.Registers, o.Key, orders.Register{Tag: o.Tag, Odd: o.Tag%2 == 1})
	op.IfVersion = o.IfVersion
	var options []hostd.CommitOption
	if o.ChooseID {
		options = append(options, hostd.WithID(fmt.Sprint("tag ", o.Tag)))
	}
	return w.db.Send(ctx, []hostd.Op{op}, options...)
}

// read gives zeros for a missing row.
func (w *worker) read(ctx context.Context, collection, key string) (tag, version int64, err error) {
	row, err := hostd.NewCollection[orders.Register](w.db, collection).Get(ctx, key)
	if errors.Is(err, hostd.ErrNotFound) {
		err = nil
	}
	return row.Value.Tag, row.Version, err
}

func (w *worker) transact(ctx context.Context, o orders.Order) error {
	return w.inTransaction(ctx, func(tx *sql.Tx) error {
		var n int64
		err := tx.QueryRowContext(ctx, `SELECT n FROM total`).Scan(&n)
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO ledger VALUES(?, ?)`, o.Tag, n+1)
		}
		if err == nil && o.RollBack {
			return tx.Rollback()
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE total SET n = ?`, n+1)
		}
		if err == nil {
			err = tx.Commit()
		}
		return err
	})
}

// inTransaction rolls back unless use has committed.
func (w *worker) inTransaction(ctx context.Context, use func(*sql.Tx) error) error {
	tx, err := w.db.SQL().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails if the transaction has ended
	return use(tx)
}

func (w *worker) hold(ctx context.Context, o orders.Order) (*orders.Hold, error) {
	mode := hostd.Exclusive
	if o.Shared {
		mode = hostd.Shared
	}
	lock, err := w.db.Lock(ctx, o.Key, mode)
	if err != nil {
		return nil, err
	}
	hold := &orders.Hold{From: now()}
	time.Sleep(5 * time.Millisecond)
	hold.To = now()
	hold.Lost = lock.Lost()
	return hold, lock.Unlock()
}

func (w *worker) demand(ctx context.Context, key string) (tag int64, err error) {
	lease, err := hostd.NewCollection[orders.Register](w.db, orders.Counted).DemandRow(ctx, key)
	if err != nil {
		return 0, err
	}
	defer lease.Release()
	tag, _, err = w.read(ctx, orders.Counted, key)
	return tag, err
}
