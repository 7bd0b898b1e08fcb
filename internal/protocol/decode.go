package protocol

import (
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
)

// DecodeStrict decodes JSON that a person or a client wrote into target. Names
// must match exactly, and unknown or repeated ones are invalid.
func DecodeStrict[T any](data []byte, target *T) error {
	err := jsonv2.Unmarshal(data, target, jsonv2.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok {
		return Errorf(Invalid, "invalid JSON: %s", JSONProblem(err))
	}
	place := string(wrong.JSONPointer)
	if place == "" {
		place = "the top level"
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		return Errorf(Invalid, "at %s: %w", place, inner)
	}
	if errors.Is(err, jsonv2.ErrUnknownName) {
		return Errorf(Invalid, "unknown field %q", wrong.JSONPointer.LastToken())
	}
	return Errorf(Invalid, "%s does not fit at %s", describe(wrong), place)
}

func describe(wrong *jsonv2.SemanticError) string {
	if len(wrong.JSONValue) > 0 && len(wrong.JSONValue) <= 40 {
		return string(wrong.JSONValue)
	}
	switch wrong.JSONKind {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "text"
	case '0':
		return "a number"
	}
	return "the value"
}
