package protocol

import (
	"bytes"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a commit may contain.
const (
	MaxKey      = 1024
	MaxName     = 256
	MaxDocument = 16 << 20
	MaxDepth    = 256
	MaxCommit   = 64 << 20
)

// CheckValue validates one JSON value against the limits and returns a copy
// without white space. Digits, escapes and the order of fields are kept.
func CheckValue(value []byte) (json.RawMessage, error) {
	if len(value) > MaxCommit {
		return nil, tooLarge(len(value))
	}
	if tooDeep(value) {
		return nil, Errorf(Invalid, "the document nests deeper than the limit of %d levels", MaxDepth)
	}
	compact, err := jsontext.AppendFormat(nil, value, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, Errorf(Invalid, "invalid JSON: %s", JSONProblem(err))
	}
	if len(compact) > MaxDocument {
		return nil, tooLarge(len(compact))
	}
	return compact, nil
}

// CheckDocument is CheckValue for a row's value, which must be an object.
func CheckDocument(value []byte) (json.RawMessage, error) {
	compact, err := CheckValue(value)
	if err == nil && compact[0] != '{' {
		return nil, Errorf(Invalid, "a document must be a JSON object, not %.40s", compact)
	}
	return compact, err
}

// JSONProblem is the text of a JSON library error, without the library's name.
func JSONProblem(err error) string {
	return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "jsontext: "), "json: ")
}

func tooLarge(size int) error {
	return Errorf(Invalid, "the document has %d bytes, past the limit of 16 MiB", size)
}

func tooDeep(value []byte) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= MaxDepth {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	for dec.StackDepth() <= MaxDepth {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// Marshal encodes a user's value as encoding/json does, but leaves <, > and &
// as they are.
func Marshal(value any) (json.RawMessage, error) {
	if raw, ok := value.(json.RawMessage); ok {
		return raw, nil
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return nil, Errorf(Invalid, "the value cannot be stored as JSON: %w", err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // its one error, invalid UTF-8, is replaced in the output
	return dst
}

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
		return nil, Errorf(Conflict, "the stored value is not a JSON object")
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
			return nil, Errorf(Conflict, "the stored value is not valid JSON")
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
		return nil, tooLarge(len(doc))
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
		return nil, nil, Errorf(Conflict, "field %q holds %.40s, not a number within int64", name, all[i].value)
	}
	step, ok := decimal(string(by))
	if !ok || !withinInt64(total.Add(total, step)) {
		return nil, nil, Errorf(Conflict, "adding %.40s to field %q goes past int64", by, name)
	}
	places, _ := total.FloatPrec()
	all[i].value = []byte(total.FloatString(places))
	next, err = join(all)
	return next, all[i].value, err
}

// CheckIncrement validates the number that Incr is to add.
func CheckIncrement(by json.Number) error {
	if _, ok := decimal(string(by)); !ok || !jsontext.Value(by).IsValid() {
		return Errorf(Invalid, "incr needs a number within int64 to add, not %.40s", by)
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
