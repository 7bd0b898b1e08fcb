package cli

import (
	"encoding/json"
	"strconv"

	"github.com/hostd/hostd"
)

// Documents pass through the command undecoded, so numbers keep every digit.
type (
	rawValue      = json.RawMessage
	rawRow        = hostd.Row[json.RawMessage]
	rawCollection = hostd.Collection[json.RawMessage]
)

func rawRows(db *hostd.DB, collection string) *rawCollection {
	return hostd.NewCollection[json.RawMessage](db, collection)
}

func itoa[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
