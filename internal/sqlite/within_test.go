package sqlite_test

import (
	"database/sql/driver"
	"errors"
	"io"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/hostd/hostd/internal/sqlite"
)

func TestARowPastTheLimitIsNotCopied(t *testing.T) {
	conn, err := sqlite.Default().Open(filepath.Join(t.TempDir(), "x.db"), sqlite.Options{Mode: sqlite.Create})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	rows, err := conn.Query(t.Context(), `VALUES(1, 1.5, 'é', x'0001'), (NULL, '', x'', 'four'), (0, 0, 'abc', zeroblob(2))`, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	row := make([]driver.Value, 4)
	for _, want := range [][]driver.Value{{int64(1), 1.5, "é", []byte{0, 1}}, {nil, "", []byte{}, "four"}} {
		if err := rows.NextWithin(row, 4); err != nil || !reflect.DeepEqual(row, want) {
			t.Errorf("got %#v, %v; want %#v", row, err, want)
		}
	}
	if err := rows.NextWithin(row, 4); !errors.Is(err, sqlite.ErrLongRow) || row[3] != "four" {
		t.Errorf("the long row gave %#v, %v", row, err)
	}
	if err := rows.NextWithin(row, 4); !errors.Is(err, io.EOF) {
		t.Errorf("the end gave %v", err)
	}
}
