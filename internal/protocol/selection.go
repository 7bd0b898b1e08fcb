package protocol

import (
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/jsondoc"
	"github.com/hostd/hostd/internal/query"
)

// Selects reports whether an op picks its rows by a query.
func Selects(op *Op) bool { return len(op.Where) > 0 || op.Limit != nil || op.Offset != 0 }

// Selection returns that query.
func Selection(op *Op) (q query.Query, err error) {
	text := query.Text{Args: jsondoc.Values(op.Args)}
	var isFilter, isOrder bool
	if text.Where, isFilter = textOrTree(op.Where, '{'); !isFilter {
		return q, Errorf(Invalid, "where must be a filter as text, which may have args, or as a tree")
	}
	if text.OrderBy, isOrder = textOrTree(op.OrderBy, '['); !isOrder {
		return q, Errorf(Invalid, "orderBy must be an order as text, or as a list")
	}
	if len(op.Where) > 0 && text.Where == "" {
		_, err = query.Parse("") // which says why an empty one does not pick all rows
	} else if q, err = text.Parse(); err == nil {
		q.Limit, q.Offset = op.Limit, op.Offset
		err = q.Validate()
	}
	if err != nil {
		return q, Errorf(Invalid, "%w", err)
	}
	return q, nil
}

func textOrTree(raw json.RawMessage, opening byte) (text string, ok bool) {
	if len(raw) == 0 || jsontext.Value(raw).Kind() == jsontext.Kind(opening) {
		return string(raw), true
	}
	return text, jsontext.Value(raw).Kind() == '"' && json.Unmarshal(raw, &text) == nil
}

// Select has an op pick the rows of a query. It stores the trees, so that both forms hash alike.
func Select(op *Op, q query.Query) (err error) {
	op.Where, op.OrderBy, op.Args, op.Limit, op.Offset = nil, nil, nil, nil, q.Offset
	if q.Limit != nil {
		op.Limit = new(*q.Limit)
	}
	if !q.Where.IsZero() {
		op.Where, err = q.Where.MarshalJSON()
	}
	if err == nil && len(q.OrderBy) > 0 {
		op.OrderBy, err = q.OrderBy.MarshalJSON()
	}
	return err
}
