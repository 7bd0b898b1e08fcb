package term

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTablesFitWideAndControlCharacters(t *testing.T) {
	got := layOut([][]string{{"KEY", "title"}, {"日本", "とても長いタイトル"}, {"a\x1b", "b\n"}}, 16)
	if want := []string{"KEY    title", "日本   とても長…", `a\x1b  b\n`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONCannotActOnATerminal(t *testing.T) {
	var shown strings.Builder
	_, err := terminalJSON{&shown}.Write([]byte("\"é\x7f\u009b2J\u202e\"\n"))
	if want := `"é\u007f\u009b2J\u202e"` + "\n"; err != nil || shown.String() != want {
		t.Errorf("got %q and %v, want %q", &shown, err, want)
	}
}

func TestTablesFitAndShowControlCharacters(t *testing.T) {
	lines := layOut([][]string{{"KEY", "VALUE"}, {"日本語", "a\x1b[2Jb\n\u009b\u202e"}, {"k", strings.Repeat("😀", 100)}}, 34)
	want := []string{"KEY     VALUE", `日本語  a\x1b[2Jb\n\u009b\u202e`, "k       " + strings.Repeat("😀", 12) + "…"}
	if fmt.Sprintf("%q", lines) != fmt.Sprintf("%q", want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}
