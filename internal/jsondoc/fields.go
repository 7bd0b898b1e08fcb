package jsondoc

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Fields are the top-level members of a document.
type Fields struct {
	// Names are in the document's order.
	Names  []string
	Values map[string]json.RawMessage
}

// FieldsOf takes a document apart. A nil one has no fields.
func FieldsOf(doc []byte) (Fields, error) {
	var f Fields
	err := eachField(doc, func(name, _, value []byte) { f.Set(string(name), value) })
	return f, err
}

// Set adds a field at the end, or replaces its value.
func (f *Fields) Set(name string, value json.RawMessage) {
	if f.Values == nil {
		f.Values = map[string]json.RawMessage{}
	}
	if f.Values[name] == nil {
		f.Names = append(f.Names, name)
	}
	f.Values[name] = value
}

// Document puts the fields together.
func (f Fields) Document() (json.RawMessage, error) {
	doc := newObject(0)
	for _, name := range f.Names {
		doc.add(AppendString(nil, name), f.Values[name])
	}
	return doc.end()
}

// Differing lists the fields that only one of two documents has, or whose values are not the same.
func (f Fields) Differing(other Fields, same func(a, b []byte) bool) (names []string) {
	for _, name := range f.Names {
		if !same(f.Values[name], other.Values[name]) {
			names = append(names, name)
		}
	}
	for _, name := range other.Names {
		if f.Values[name] == nil {
			names = append(names, name)
		}
	}
	return names
}

// Same reports whether two values differ at most in escapes and in the order of their fields.
func Same(a, b []byte) bool {
	return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(AppendCanonical(nil, a), AppendCanonical(nil, b))
}

// SameNumber reports whether two values are one number that Incr can work with, however it is spelt.
func SameNumber(a, b []byte) bool {
	x, isNumber := decimal(string(a))
	y, isAlso := decimal(string(b))
	return isNumber && isAlso && x.Cmp(y) == 0
}

// Sum is what Incr makes of a field's value, which is nil for a missing one. It is nil if Incr would refuse.
func Sum(value []byte, by json.Number) json.RawMessage {
	if value == nil {
		value = []byte("0")
	}
	sum, _ := addTo("", value, by) // nil says it
	return sum
}

// Negative returns a number with the other sign.
func Negative(number json.Number) json.Number {
	if positive, wasNegative := strings.CutPrefix(string(number), "-"); wasNegative {
		return json.Number(positive)
	}
	return "-" + number
}
