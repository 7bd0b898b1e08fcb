package term

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"encoding/json"

	"github.com/hostd/hostd"
)

// RowTable gives each top-level field a column. Where they do not all fit, it
// keeps those that q names and then the first.
func (o *Output) RowTable(rows []hostd.Row[json.RawMessage], q hostd.Query) (header []string, cells [][]string) {
	const columnWidth = 11
	width, _ := o.Size()
	var names []string
	seen, documents := map[string]bool{}, make([]map[string]string, len(rows))
	for i, row := range rows {
		documents[i] = map[string]string{}
		eachField(row.Value, func(name, text string) {
			if documents[i][name] = text; !seen[name] {
				seen[name], names = true, append(names, name)
			}
		})
	}
	hidden := 0
	if room := max(width/columnWidth-1, 2); len(names) > room {
		named := strings.FieldsFunc(q.OrderBy+" "+q.Where, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		rank := func(name string) uint { return uint(slices.Index(named, name)) } // -1 sorts last
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
		names, hidden = names[:room-1], len(names)-room+1
	}
	if header = append([]string{"KEY"}, names...); hidden > 0 {
		header = append(header, fmt.Sprintf("+%d more", hidden))
	}
	for i, row := range rows {
		line := []string{row.Key}
		for _, name := range names {
			line = append(line, documents[i][name])
		}
		cells = append(cells, line)
	}
	if q.GroupBy+q.Select != "" { // a group's key only repeats its fields
		header = header[1:]
		for i := range cells {
			cells[i] = cells[i][1:]
		}
	}
	return header, cells
}

// eachField visits a document's fields in order: text bare, all else as JSON.
func eachField(document []byte, visit func(name, text string)) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		token, _ := dec.ReadToken() // the next read fails too
		name := token.String()
		var value jsontext.Value
		if value, err = dec.ReadValue(); value.Kind() == '"' {
			value, _ = jsontext.AppendUnquote(nil, value)
		}
		visit(name, string(value))
	}
}
