package outbox

import (
	"context"
	"database/sql/driver"

	"github.com/hostd/hostd/adapter"
)

func ints(tx *adapter.Tx, query string, args ...driver.Value) (all []int64, err error) {
	err = tx.QueryEach(context.Background(), query, args, func(r adapter.Record) bool {
		all = append(all, r.Int(0))
		return true
	})
	return all, err
}

func blobOrNull(value []byte) driver.Value {
	if value == nil {
		return nil
	}
	return value
}

func textOrNull(text string) driver.Value {
	if text == "" {
		return nil
	}
	return text
}
