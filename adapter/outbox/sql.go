package outbox

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/hostd/hostd/adapter"
)

// doAll runs statements that share numbered arguments, until one fails.
func doAll(tx *adapter.Tx, args []driver.Value, statements ...string) error {
	for _, statement := range statements {
		used := len(args)
		for used > 0 && !strings.Contains(statement, "?"+string(rune('0'+used))) {
			used--
		}
		if err := tx.Do(statement, args[:used]...); err != nil {
			return err
		}
	}
	return nil
}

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
