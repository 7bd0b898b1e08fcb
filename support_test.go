package hostd_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/hostd/hostd"
)

// must(f())(t) is f's value, or ends the test with f's error.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantJSON compares a value with its JSON text.
func wantJSON(t testing.TB, got any, want string) {
	t.Helper()
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	check(t, enc.Encode(got))
	if strings.TrimSpace(text.String()) != want {
		t.Errorf("got  %swant %s", text.String(), want)
	}
}

type raw = json.RawMessage

func rows(db *hostd.DB, collection string) *hostd.Collection[raw] {
	return hostd.NewCollection[raw](db, collection)
}

// wantError checks an error's kind, and words in its message.
func wantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error that is %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not say %q", err, word)
		}
	}
}
func scalar(t *testing.T, db *sql.DB, query string) (value string) {
	t.Helper()
	check(t, db.QueryRow(query).Scan(&value))
	return value
}
