package jsondoc

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// wideFields is the number of fields from which a value is taken apart here. To
// sort an object, jsontext takes 300 bytes a field, in ever larger blocks.
const wideFields = 1 << 17

// AppendCanonical appends a value without white space, with the fewest escapes,
// and with its fields in the order of RFC 8785. What is not JSON stays as it is.
func AppendCanonical(dst, value []byte) []byte {
	if len(value) > wideFields && bytes.Count(value, []byte(`":`)) > wideFields {
		if sorted, ok := appendWide(slices.Grow(dst, len(value)), value); ok {
			return sorted
		}
	}
	dst, _ = jsontext.AppendFormat(dst, value, jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true))
	return dst
}

// appendWide reports false for a value that it leaves to jsontext.
func appendWide(dst, value []byte) (_ []byte, ok bool) {
	switch jsontext.Value(value).Kind() {
	case '{':
		return appendSorted(dst, value)
	case '[':
		dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
		_, _ = dec.ReadToken() // it is the bracket
		for dst = append(dst, '['); dec.PeekKind() != ']'; dst = append(dst, ',') {
			item, err := dec.ReadValue()
			if err != nil {
				return nil, false
			}
			dst = AppendCanonical(dst, item)
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']'), true
	}
	return nil, false
}

func appendSorted(dst, doc []byte) (_ []byte, ok bool) {
	type field struct{ name, value []byte }
	count := 0
	if eachField(doc, func(_, _, _ []byte) { count++ }) != nil {
		return nil, false
	}
	fields := make([]field, 0, count)
	_ = eachField(doc, func(name, rawName, value []byte) { // it was read above
		unquoted := rawName[1 : len(rawName)-1]
		if len(unquoted) != len(name) {
			unquoted = bytes.Clone(name)
		}
		fields = append(fields, field{unquoted, value})
	})
	slices.SortFunc(fields, func(a, b field) int { return compareUTF16(a.name, b.name) })
	dst = append(dst, '{')
	for i, f := range fields {
		if i > 0 && bytes.Equal(f.name, fields[i-1].name) {
			return nil, false
		}
		dst, _ = jsontext.AppendQuote(dst, f.name) // it is valid, as it was unquoted
		dst = append(AppendCanonical(append(dst, ':'), f.value), ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), true
}

// compareUTF16 orders UTF-8 as its UTF-16 would be, where surrogates stand before U+E000.
func compareUTF16(a, b []byte) int {
	rank := func(r rune) rune {
		if r >= 0xE000 && r <= 0xFFFF {
			return r + utf8.MaxRune
		}
		return r
	}
	for len(a) > 0 && len(b) > 0 {
		x, size := utf8.DecodeRune(a)
		if y, _ := utf8.DecodeRune(b); x != y {
			return cmp.Compare(rank(x), rank(y))
		}
		a, b = a[size:], b[size:]
	}
	return cmp.Compare(len(a), len(b))
}
