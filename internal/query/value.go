package query

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// kind is a value's type. From kindBool on, the constants are in sort order
// and are the ranks stored in indexes, so they are part of the file format.
type kind uint8

const (
	kindMissing kind = iota
	kindNull
	kindBool
	kindNumber
	kindText
	kindArray
	kindObject
)

// value is a JSON value, or the absence of one.
type value struct {
	kind    kind
	isFloat bool
	i       int64   // an integer, or a boolean as 0 or 1
	f       float64 // never NaN
	s       string  // text, or the JSON of an array or object after safeJSON
}

var null = value{kind: kindNull}

func integer(i int64) value { return value{kind: kindNumber, i: i} }
func float(f float64) value { return value{kind: kindNumber, isFloat: true, f: f} }
func text(s string) value   { return value{kind: kindText, s: s} }

func boolean(b bool) value {
	if b {
		return value{kind: kindBool, i: 1}
	}
	return value{kind: kindBool}
}

func (v value) absent() bool  { return v.kind <= kindNull }
func (v value) isTrue() bool  { return v.kind == kindBool && v.i == 1 }
func (v value) isFalse() bool { return v.kind == kindBool && v.i == 0 }

func (v value) float() float64 {
	if v.isFloat {
		return v.f
	}
	return float64(v.i)
}

// decodeValue reads one valid JSON value.
func decodeValue(raw jsontext.Value) value {
	switch raw.Kind() {
	case 't', 'f':
		return boolean(raw.Kind() == 't')
	case '0':
		return parseNumber(string(raw))
	case '"':
		s, _ := jsontext.AppendUnquote(nil, raw) // a lone surrogate becomes U+FFFD
		return text(string(s))
	case '[', '{':
		compact := raw.Clone()
		_ = compact.Compact() // raw is valid
		v := value{kind: kindArray, s: safeJSON.Replace(string(compact))}
		if raw.Kind() == '{' {
			v.kind = kindObject
		}
		return v
	}
	return null
}

// elements returns those of an array.
func (v value) elements() (items []value) {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBufferString(v.s), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() != ']'; {
		var raw jsontext.Value
		if raw, err = dec.ReadValue(); err == nil {
			items = append(items, decodeSafe(raw))
		}
	}
	return items
}

// decodeSafe is decodeValue for JSON that has been through safeJSON.
func decodeSafe(raw jsontext.Value) value {
	v := decodeValue(raw)
	if v.kind == kindText {
		v.s = originalText.Replace(v.s)
	} else if v.kind >= kindArray {
		v.s = string(raw)
	}
	return v
}

// parseNumber reads a valid JSON number exactly as SQLite does, which ignores
// the digits that do not fit 64 bits. Were the two to round differently, a
// cursor could return the same row for ever.
func parseNumber(s string) value {
	if i, err := strconv.ParseInt(s, 10, 64); err == nil {
		return integer(i)
	}
	digits := []byte(s)
	var mantissa uint64
	for i, c := range digits {
		if c == 'e' || c == 'E' {
			break
		}
		switch {
		case c < '0':
		case mantissa >= (math.MaxUint64-9)/10:
			digits[i] = '0'
		default:
			mantissa = mantissa*10 + uint64(c-'0')
		}
	}
	f, _ := strconv.ParseFloat(string(digits), 64) // out of range gives an infinity, as in SQLite
	return float(f)
}

// json spells v so that equal values are spelled alike. Arrays and objects
// come out as safeJSON left them.
func (v value) json() string {
	switch v.kind {
	case kindBool:
		return strconv.FormatBool(v.i == 1)
	case kindNumber:
		switch {
		case !v.isFloat:
			return strconv.FormatInt(v.i, 10)
		case math.IsInf(v.f, 1):
			return "1e999"
		case math.IsInf(v.f, -1):
			return "-1e999"
		case v.f == math.Trunc(v.f) && v.f >= -0x1p63 && v.f < 0x1p63:
			return strconv.FormatInt(int64(v.f), 10)
		case math.Abs(v.f) >= 0x1p63:
			return strconv.FormatFloat(v.f, 'e', -1, 64)
		}
		return string(jsontext.AppendFloat(nil, v.f, 64))
	case kindText:
		return quoteJSON(v.s)
	case kindArray, kindObject:
		return v.s
	}
	return "null"
}

// document is json for people and their programs, with safeJSON undone.
func (v value) document() string {
	if v.kind >= kindArray {
		return originalJSON.Replace(v.s)
	}
	return v.json()
}

func quoteJSON(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 becomes U+FFFD
	return string(quoted)
}

// compare orders two values that are present.
func compare(a, b value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind >= kindText:
		return strings.Compare(a.s, b.s)
	case a.isFloat && b.isFloat:
		return cmp.Compare(a.f, b.f)
	case a.isFloat:
		return -compareMixed(b.i, a.f)
	case b.isFloat:
		return compareMixed(a.i, b.f)
	}
	return cmp.Compare(a.i, b.i)
}

// compareMixed does not round i, so that the order of numbers is transitive.
func compareMixed(i int64, f float64) int {
	switch {
	case f >= 0x1p63:
		return -1
	case f < -0x1p63:
		return 1
	}
	return cmp.Or(cmp.Compare(i, int64(f)), cmp.Compare(math.Trunc(f), f))
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// lookup follows path into doc. A null on the way makes the result null.
func lookup(doc []byte, path []string) value {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(doc), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, step := range path {
		if dec.PeekKind() == 'n' {
			return null
		}
		if !descend(dec, step) {
			return value{}
		}
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return value{}
	}
	return decodeValue(raw)
}

// descend moves dec to the member or element that step names.
func descend(dec *jsontext.Decoder, step string) bool {
	open, err := dec.ReadToken()
	if err != nil {
		return false
	}
	switch open.Kind() {
	case '{':
		for dec.PeekKind() == '"' {
			name, err := dec.ReadToken()
			if err != nil {
				return false
			}
			if name.String() == step {
				return true
			}
			if dec.SkipValue() != nil {
				return false
			}
		}
	case '[':
		n, ok := arrayPosition(step)
		for ; ok && dec.PeekKind() != ']'; n-- {
			if n == 0 {
				return true
			}
			ok = dec.SkipValue() == nil
		}
	}
	return false
}

// arrayPosition reports whether step can also name an element of an array.
func arrayPosition(step string) (int, bool) {
	n, err := strconv.ParseInt(step, 10, 32)
	return int(n), err == nil && n >= 0 && strconv.FormatInt(n, 10) == step
}
