// Package jsondoc edits JSON documents and decodes what people write, with no
// knowledge of hostd's kinds of error.
//
// hostd uses three JSON APIs, as none can do another's job:
//   - jsontext, for stored documents, which keep their digits, escapes and order;
//   - json v2, for hostd's own messages, where it can refuse unknown and repeated names;
//   - encoding/json, for users' Go values, which must encode as they do everywhere
//     else, and for RawMessage and Number, which are in the API.
package jsondoc

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDocument bounds the bytes of a document.
const MaxDocument = 16 << 20

// conflict is an error that comes of what is stored, and not of what was asked.
type conflict struct{ error }

func conflictf(format string, args ...any) error { return conflict{fmt.Errorf(format, args...)} }

// IsConflict reports whether an edit failed because of the stored document.
func IsConflict(err error) bool { return errors.As(err, new(conflict)) }

// field is a top-level member of a document; rawName and value are its bytes.
type field struct {
	name           string
	rawName, value []byte
}

// fields splits a compact document. A nil one has none.
func fields(doc []byte) ([]field, error) {
	if doc == nil {
		return nil, nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(doc), jsontext.AllowDuplicateNames(true))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, conflictf("the stored value is not a JSON object")
	}
	next := func() ([]byte, error) {
		value, err := dec.ReadValue()
		end := int(dec.InputOffset())
		return doc[end-len(value) : end], err
	}
	var all []field
	for dec.PeekKind() != '}' {
		rawName, nameErr := next()
		value, valueErr := next()
		name, quoteErr := jsontext.AppendUnquote(nil, rawName)
		if nameErr != nil || valueErr != nil || quoteErr != nil {
			return nil, conflictf("the stored value is not valid JSON")
		}
		all = append(all, field{string(name), rawName, value})
	}
	return all, nil
}

func join(all []field) (json.RawMessage, error) {
	doc := []byte{'{'}
	for i, f := range all {
		if i > 0 {
			doc = append(doc, ',')
		}
		doc = append(append(append(doc, f.rawName...), ':'), f.value...)
	}
	doc = append(doc, '}')
	if len(doc) > MaxDocument {
		return nil, TooLarge(len(doc))
	}
	return doc, nil
}

// Patch returns doc, which is nil for a missing row, with the top-level fields
// of patch replaced or added.
func Patch(doc, patch []byte) (json.RawMessage, error) {
	all, err := fields(doc)
	if err != nil {
		return nil, err
	}
	given, err := fields(patch)
	if err != nil {
		return nil, err
	}
	place := make(map[string]int, len(all))
	for i, f := range all {
		place[f.name] = i
	}
	for _, f := range given {
		if i, ok := place[f.name]; ok {
			all[i].value = f.value
		} else {
			all = append(all, f)
		}
	}
	return join(all)
}

// Incr returns doc, which is nil for a missing row, with by added to the
// top-level field name, and the sum.
func Incr(doc []byte, name string, by json.Number) (next, sum json.RawMessage, err error) {
	all, err := fields(doc)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(all, func(f field) bool { return f.name == name })
	if i < 0 {
		i = len(all)
		all = append(all, field{name, AppendString(nil, name), []byte("0")})
	}
	total, ok := decimal(string(all[i].value))
	if !ok {
		return nil, nil, conflictf("field %q holds %.40s, not a number within int64", name, all[i].value)
	}
	step, ok := decimal(string(by))
	if !ok || !withinInt64(total.Add(total, step)) {
		return nil, nil, conflictf("adding %.40s to field %q goes past int64", by, name)
	}
	places, _ := total.FloatPrec()
	all[i].value = []byte(total.FloatString(places))
	next, err = join(all)
	return next, all[i].value, err
}

// CheckIncrement validates the number that Incr is to add.
func CheckIncrement(by json.Number) error {
	if _, ok := decimal(string(by)); !ok || !jsontext.Value(by).IsValid() {
		return fmt.Errorf("incr needs a number within int64 to add, not %.40s", by)
	}
	return nil
}

// maxDigits bounds the digits and the exponent of a number in exact arithmetic.
const maxDigits = 400

// decimal parses a JSON number exactly, so that 0.1 + 0.2 is 0.3.
func decimal(text string) (*big.Rat, bool) {
	if len(text) > maxDigits || jsontext.Value(text).Kind() != '0' {
		return nil, false
	}
	if _, exponent, ok := strings.Cut(strings.ToLower(text), "e"); ok {
		if n, err := strconv.Atoi(exponent); err != nil || n > maxDigits || n < -maxDigits {
			return nil, false
		}
	}
	number, ok := new(big.Rat).SetString(text)
	return number, ok && withinInt64(number)
}

func withinInt64(number *big.Rat) bool {
	return new(big.Int).Quo(number.Num(), number.Denom()).IsInt64()
}

// TooLarge is the error of a document past MaxDocument.
func TooLarge(size int) error {
	return fmt.Errorf("the document has %d bytes, past the limit of 16 MiB", size)
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // its one error, invalid UTF-8, is replaced in the output
	return dst
}

// Fingerprint stands for a row's value, whatever the order of its fields.
// Versions cannot do that job upstream: each machine counts its own.
func Fingerprint(value []byte) string {
	if value == nil {
		return "absent"
	}
	sorted, _ := jsontext.AppendFormat(nil, value, jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true)) // on an error, the bytes as they are
	sum := sha256.Sum256(sorted)
	return hex.EncodeToString(sum[:16])
}
