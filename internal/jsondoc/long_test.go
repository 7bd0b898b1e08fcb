package jsondoc

import (
	"strings"
	"testing"
)

func TestALongObjectIsWrittenAsAnyOther(t *testing.T) {
	for want, items := range map[string][]string{
		`{"n":1,"rows":[]}`:             nil,
		`{"n":1,"rows":["<a>","\"\n"]}`: {"<a>", "\"\n"},
	} {
		var got strings.Builder
		if err := (Long[string]{Head: map[string]int{"n": 1}, Name: "rows", Items: items}).Stream(&got); err != nil || got.String() != want {
			t.Errorf("got %s and %v, want %s", &got, err, want)
		}
	}
}
