package protocol

import (
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/query"
)

// Filter returns the filter of a delete: a tree, or text with Args for its question marks.
func (o *Op) Filter() (filter query.Expr, err error) {
	var text string
	switch kind := jsontext.Value(o.Where).Kind(); {
	case kind == '"' && json.Unmarshal(o.Where, &text) == nil:
		filter, err = query.Parse(text, Values(o.Args)...)
	case kind == '{' && len(o.Args) == 0:
		err = filter.UnmarshalJSON(o.Where)
	default:
		return filter, Errorf(Invalid, "where must be a filter as text, which may have args, or as a tree")
	}
	if err != nil {
		return filter, Errorf(Invalid, "%w", err)
	}
	return filter, nil
}

// Values turns JSON values into the bound values of a filter.
func Values(args []json.RawMessage) []any {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	return values
}

// Index returns the index that an index or dropIndex op describes.
func (o *Op) Index() (index query.Index, err error) {
	if err = DecodeStrict(o.Value, &index); err == nil {
		err = index.Validate()
	}
	if err != nil {
		return index, Errorf(Invalid, "bad index: %w", err)
	}
	return index, nil
}
