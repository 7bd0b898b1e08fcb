package jsondoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// DecodeStrict decodes JSON that a person or a client wrote into target. Names
// must match exactly, and unknown or repeated ones are invalid. An error of the
// type Own, from a nested UnmarshalJSON, is passed on with its place.
func DecodeStrict[Own error, T any](data []byte, target *T) error {
	items, err := countItems(data)
	if err != nil {
		return err
	}
	options := jsonv2.RejectUnknownMembers(true)
	if items > 0 {
		options = jsonv2.JoinOptions(options, withRoomFor(items))
	}
	err = jsonv2.Unmarshal(data, target, options)
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok {
		return fmt.Errorf("invalid JSON: %s", Problem(err))
	}
	place := string(wrong.JSONPointer)
	if place == "" {
		place = "the top level"
	}
	if inner, ok := errors.AsType[Own](err); ok {
		return fmt.Errorf("at %s: %w", place, inner)
	}
	if errors.Is(err, jsonv2.ErrUnknownName) {
		return fmt.Errorf("unknown field %q", wrong.JSONPointer.LastToken())
	}
	return fmt.Errorf("%s does not fit at %s", describe(wrong), place)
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

// Problem is the text of a JSON library error, without the library's name.
func Problem(err error) string {
	return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "jsontext: "), "json: ")
}

// Key decodes a row's key: a string, or an integer that stands for its decimal text.
func Key(data []byte) (key string, err error) {
	switch kind := jsontext.Value(data).Kind(); {
	case kind == '"':
		err = jsonv2.Unmarshal(data, &key)
		return key, err
	case kind == '0' && !strings.ContainsAny(string(data), ".eE"):
		return string(data), nil
	}
	return "", fmt.Errorf("a key must be text or an integer, not %.40s", data)
}

// Values turns JSON values into the bound values of a filter.
func Values(args []json.RawMessage) []any {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	return values
}
