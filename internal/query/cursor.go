package query

import (
	"encoding/base64"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// cursor is a position as it travels. It has values rather than a count of
// rows, so commits between two pages neither repeat nor skip a row that stays put.
type cursor struct {
	Order  uint32           `json:"o"`
	Values []jsontext.Value `json:"v"`
	Key    string           `json:"k"`
}

// Cursor returns the opaque [Query.After] that continues after p.
func (o Order) Cursor(p Position) string {
	values := mapped(p.values, func(v value) jsontext.Value { return jsontext.Value(v.json()) })
	data, _ := json.Marshal(cursor{o.checksum(), values, p.key}, // the values are valid JSON
		jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseCursor returns the position in a cursor that o made.
func (o Order) ParseCursor(after string) (Position, error) {
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(after)
	if err != nil || json.Unmarshal(data, &c) != nil {
		return Position{}, errors.New("after is not a cursor; pass the next of the page before")
	}
	if c.Order != o.checksum() || len(c.Values) != len(o) {
		return Position{}, errors.New("the cursor in after belongs to a query with another order")
	}
	return Position{mapped(c.Values, func(raw jsontext.Value) value {
		v := decodeValue(raw)
		if v.kind >= kindArray {
			v.s = string(raw) // it has been through safeJSON already
		}
		return v
	}), c.Key}, nil
}

// checksum tells orders apart, and also builds whose sort keys differ.
func (o Order) checksum() uint32 {
	text := o.Canonical()
	if slices.ContainsFunc(o, func(t Term) bool { return t.Expr.root.op == opCollate }) {
		text += textVersion
	}
	return crc32.ChecksumIEEE([]byte(text))
}
