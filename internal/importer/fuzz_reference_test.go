package importer

// This file is docs/import-export.md as code, for the fuzz targets to compare with.
// It rests on the standard library, where the product has another parser.

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hostd/hostd/internal/protocol"
)

// decode gives the input as UTF-8. What is not UTF-16, in input that is marked so, becomes U+FFFD.
func decode(input []byte) []byte {
	for mark, order := range map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian} {
		if rest, marked := bytes.CutPrefix(input, []byte(mark)); marked {
			var units []uint16
			for ; len(rest) >= 2; rest = rest[2:] {
				units = append(units, order.Uint16(rest))
			}
			return []byte(string(utf16.Decode(units)) + strings.Repeat("\ufffd", len(rest)))
		}
	}
	return bytes.TrimPrefix(input, []byte("\ufeff"))
}

// referenceRecords returns the records up to the first fault, and whether there
// is none. One whose key is to be generated has none.
func referenceRecords(text []byte, keyField string) (records []Record, good bool) {
	dec := json.NewDecoder(bytes.NewReader(text))
	take := func() bool {
		var raw json.RawMessage
		var compact bytes.Buffer
		if dec.Decode(&raw) != nil || raw[0] != '{' || !storable(raw) || json.Compact(&compact, raw) != nil {
			return false
		}
		key, ok := referenceKey(tree(raw).(map[string]any), keyField)
		if ok {
			records = append(records, Record{Key: key, Value: compact.Bytes()})
		}
		return ok
	}
	for dec.More() {
		if !bytes.HasPrefix(bytes.TrimLeft(text[dec.InputOffset():], " \t\r\n"), []byte("[")) {
			if !take() {
				return records, false
			}
			continue
		}
		for _, _ = dec.Token(); dec.More(); {
			if !take() {
				return records, false
			}
		}
		if end, _ := dec.Token(); end != json.Delim(']') {
			return records, false
		}
	}
	_, err := dec.Token()
	return records, errors.Is(err, io.EOF)
}

var wholeNumber = regexp.MustCompile(`^(-?\d+)(\.0+)?$`)

func referenceKey(record map[string]any, field string) (key string, ok bool) {
	value, found := record[field]
	if field == "" {
		if value = record["id"]; value == nil {
			return "", true
		}
	} else if !found {
		value = record
		for name := range strings.SplitSeq(field, ".") {
			object, _ := value.(map[string]any)
			value = object[name]
		}
	}
	key, _ = value.(string)
	if number, is := value.(json.Number); is && wholeNumber.MatchString(string(number)) {
		key = wholeNumber.ReplaceAllString(string(number), "$1")
	}
	return key, key != "" && len(key) <= protocol.MaxKey
}

// tree decodes valid JSON, and keeps the spelling of numbers.
func tree(text []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	_ = dec.Decode(&value) // no text is nil
	return value
}

var (
	escape     = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.`)
	loneHalf   = regexp.MustCompile(`^\\u[dD][89a-fA-F]..$`)
	jsonString = regexp.MustCompile(`"(\\.|[^"\\])*"`)
)

// storable reports whether text is one JSON value of valid Unicode, with no name twice in an object, and not too deep.
func storable(text []byte) bool {
	if !json.Valid(text) || !utf8.Valid(text) {
		return false
	}
	for _, e := range escape.FindAll(text, -1) {
		if loneHalf.Match(e) {
			return false
		}
	}
	names, depth := measure(tree(text))
	return names == bytes.Count(jsonString.ReplaceAll(text, nil), []byte(":")) && depth <= protocol.MaxDepth
}

func measure(value any) (names, depth int) {
	children, isArray := value.([]any)
	object, isObject := value.(map[string]any)
	if !isArray && !isObject {
		return 0, 0
	}
	for _, child := range object {
		children = append(children, child)
	}
	for _, child := range children {
		n, d := measure(child)
		names, depth = names+n, max(depth, d)
	}
	return names + len(object), depth + 1
}

const tanstackTag = "__tanstack_db_persisted_type__"

func referenceTanStackRow(key, value, meta string, typedKeys bool) (plainKey string, plainValue, plainMeta any, good bool) {
	if !typedKeys {
		if !strings.HasPrefix(key, "s:") && !strings.HasPrefix(key, "n:") {
			return "", nil, nil, false
		}
		key = key[2:]
	}
	if key == "" || len(key) > protocol.MaxKey || !utf8.ValidString(key) || !storable([]byte(value)) || meta != "" && !storable([]byte(meta)) {
		return "", nil, nil, false
	}
	var u untagger
	plainValue, plainMeta = u.plain(tree([]byte(value))), u.plain(tree([]byte(meta)))
	_, isObject := plainValue.(map[string]any)
	return key, plainValue, plainMeta, isObject && !u.failed
}

// untagger makes TanStack DB's tagged objects plain. One with another inside is the user's own.
type untagger struct {
	tags   int
	failed bool
}

var bigint = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)

func (u *untagger) plain(value any) any {
	array, _ := value.([]any)
	object, _ := value.(map[string]any)
	kind, tagged := object[tanstackTag]
	text, hasText := object["value"].(string)
	before := u.tags
	for i := range array {
		array[i] = u.plain(array[i])
	}
	for name := range object {
		object[name] = u.plain(object[name])
	}
	if !tagged {
		return value
	}
	if u.tags++; !hasText || u.tags > before+1 {
		return value
	}
	switch kind {
	case "date":
		return text
	case "bigint":
		u.failed = u.failed || !bigint.MatchString(text)
		return json.Number(text)
	case "nan":
		return "NaN"
	case "infinity":
		return "Infinity"
	case "-infinity":
		return "-Infinity"
	}
	return value
}
