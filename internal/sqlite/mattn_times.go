package sqlite

import (
	"database/sql/driver"
	"reflect"
	"strings"
	"time"

	"github.com/mattn/go-sqlite3"
)

// Next also reads the times that go-sqlite3 takes for the zero time, as it does
// not know their layout.
func (r mattnRows) Next(dest []driver.Value) error {
	if err := r.SQLiteRows.Next(dest); err != nil {
		return err
	}
	for i, value := range dest {
		zero, isTime := value.(time.Time)
		if !isTime || !zero.IsZero() {
			continue
		}
		t, ok := parseStringedTime(r.text(i))
		if !ok {
			continue
		}
		if r.hasLocation() {
			t = t.In(zero.Location())
		}
		dest[i] = t
	}
	return nil
}

// hasLocation reports whether the connection string had _loc. It rests on the fields that lead there.
func (r mattnRows) hasLocation() bool {
	return !reflect.ValueOf(r.SQLiteRows).Elem().FieldByName("s").Elem().FieldByName("c").Elem().FieldByName("loc").IsNil()
}

// parseStringedTime reads what [time.Time.String] gives, which modernc.org/sqlite
// stores. The zone's name, and a monotonic reading after it, add nothing to the offset.
func parseStringedTime(text string) (time.Time, bool) {
	const date, clock, offset = 0, 1, 2
	fields := strings.SplitN(text, " ", offset+2)
	if len(fields) <= offset {
		return time.Time{}, false
	}
	t, err := time.ParseInLocation("2006-01-02 15:04:05.999999999 -0700", fields[date]+" "+fields[clock]+" "+fields[offset], time.UTC)
	return t, err == nil
}

// TimeOf reads a stored value as the pool reads one in a column that is declared a date.
func TimeOf(value driver.Value) (time.Time, bool) {
	switch v := value.(type) {
	case int64:
		const maxSeconds = 1e12
		if v > maxSeconds || v < -maxSeconds {
			return time.UnixMilli(v).UTC(), true
		}
		return time.Unix(v, 0).UTC(), true
	case string:
		for _, layout := range sqlite3.SQLiteTimestampFormats {
			if t, err := time.ParseInLocation(layout, strings.TrimSuffix(v, "Z"), time.UTC); err == nil {
				return t, true
			}
		}
		return parseStringedTime(v)
	}
	return time.Time{}, false
}
