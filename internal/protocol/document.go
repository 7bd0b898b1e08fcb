package protocol

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/jsondoc"
)

// Limits on what a commit may contain.
const (
	MaxKey      = 1024
	MaxName     = 256
	MaxDocument = jsondoc.MaxDocument
	MaxDepth    = 256
	MaxCommit   = 64 << 20
)

// CheckValue validates one JSON value against the limits and returns a copy
// without white space. Digits, escapes and the order of fields are kept.
func CheckValue(value []byte) (json.RawMessage, error) {
	if len(value) > MaxCommit {
		return nil, documentError(jsondoc.TooLarge(len(value)))
	}
	if err := jsondoc.CheckSize(value); err != nil {
		return nil, documentError(err)
	}
	if tooDeep(value) {
		return nil, Errorf(Invalid, "the document nests deeper than the limit of %d levels", MaxDepth)
	}
	compact, err := jsontext.AppendFormat(nil, value, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, Errorf(Invalid, "invalid JSON: %s%.0w", jsondoc.Problem(err), err)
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

// documentError gives an error of package jsondoc its kind. nil stays nil.
func documentError(err error) error {
	switch {
	case err == nil:
		return nil
	case jsondoc.IsConflict(err):
		return Errorf(Conflict, "%w", err)
	}
	return Errorf(Invalid, "%w", err)
}

// DecodeStrict is [jsondoc.DecodeStrict], with an error of hostd's.
func DecodeStrict[T any](data []byte, target *T) error {
	return documentError(jsondoc.DecodeStrict[*Error](data, target))
}

// Patch is [jsondoc.Patch], with an error of hostd's.
func Patch(doc, patch []byte, unset ...string) (json.RawMessage, error) {
	next, err := jsondoc.Patch(doc, patch, unset...)
	return next, documentError(err)
}

// Incr is [jsondoc.Incr], with an error of hostd's.
func Incr(doc []byte, name string, by json.Number) (next, sum json.RawMessage, err error) {
	next, sum, err = jsondoc.Incr(doc, name, by)
	return next, sum, documentError(err)
}

// CheckIncrement validates the number that Incr is to add.
func CheckIncrement(by json.Number) error { return documentError(jsondoc.CheckIncrement(by)) }
