package query

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var errNodeShape = errors.New(`each part of a filter is {"op":…,"args":[…]}, {"ref":[…]} or {"val":…}`)

// MarshalJSON writes e as a tree, or as null if e is zero.
func (e Expr) MarshalJSON() ([]byte, error) {
	if e.root == nil {
		return []byte("null"), nil
	}
	return e.root.appendJSON(nil), nil
}

func (n *node) appendJSON(b []byte) []byte {
	switch n.op {
	case opVal:
		return fmt.Appendf(b, `{"val":%s}`, n.raw)
	case opRef:
		b = append(b, `{"ref":[`...)
		for _, step := range n.path {
			b = append(append(b, quoteJSON(step)...), ',')
		}
	default:
		b = fmt.Appendf(b, `{"op":"%s","args":[`, n.name())
		for _, arg := range n.args {
			b = append(arg.appendJSON(b), ',')
		}
	}
	return append(bytes.TrimSuffix(b, []byte(",")), "]}"...)
}

// UnmarshalJSON reads a tree, a filter as text, or null.
func (e *Expr) UnmarshalJSON(data []byte) error {
	raw := jsontext.Value(data)
	switch raw.Kind() {
	case 'n':
		*e = Expr{}
		return nil
	case '"':
		var src string
		err := json.Unmarshal(raw, &src)
		if err == nil {
			*e, err = Parse(src)
		}
		return err
	}
	var r treeReader
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	root, err := r.node(dec, 0)
	if err != nil {
		return fmt.Errorf("bad filter: %w", err)
	}
	if len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		return errors.New("bad filter: something follows its last }")
	}
	*e = Expr{root}
	return nil
}

// treeReader reads a tree in one pass, so that it stops as soon as a limit is passed.
type treeReader struct{ nodes int }

func (r *treeReader) node(dec *jsontext.Decoder, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if r.nodes++; r.nodes > maxTerms {
		return nil, errTooLarge
	}
	if err := expect(dec, '{'); err != nil {
		return nil, err
	}
	var (
		leaf    *node
		op      string
		args    []*node
		members int
	)
	for ; dec.PeekKind() == '"'; members++ {
		name, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		switch name := name.String(); name {
		case "op":
			if json.UnmarshalDecode(dec, &op) != nil {
				err = errors.New("op must be an operator's name")
			}
		case "args":
			args, err = r.args(dec, depth+1)
		case opRef:
			leaf, err = readRef(dec)
		case opVal:
			var raw jsontext.Value
			if raw, err = dec.ReadValue(); err == nil {
				leaf = newVal(raw)
			}
		default:
			err = fmt.Errorf("unknown member %q: %w", name, errNodeShape)
		}
		if err != nil {
			return nil, err
		}
	}
	switch err := expect(dec, '}'); {
	case err != nil:
		return nil, err
	case leaf != nil && members == 1:
		return leaf, nil
	case leaf == nil && op != "":
		return newOp(op, args...)
	}
	return nil, errNodeShape
}

func (r *treeReader) args(dec *jsontext.Decoder, depth int) ([]*node, error) {
	if err := expect(dec, '['); err != nil {
		return nil, err
	}
	var args []*node
	for dec.PeekKind() != ']' {
		arg, err := r.node(dec, depth)
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	return args, expect(dec, ']')
}

func readRef(dec *jsontext.Decoder) (*node, error) {
	if err := expect(dec, '['); err != nil {
		return nil, err
	}
	var path []string
	for dec.PeekKind() != ']' && len(path) <= maxSteps {
		step, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		if step.Kind() != '"' && step.Kind() != '0' {
			return nil, errors.New("ref must be a list of field names")
		}
		path = append(path, step.String())
	}
	n, err := newRef(path)
	if err != nil {
		return nil, err
	}
	return n, expect(dec, ']')
}

func expect(dec *jsontext.Decoder, want jsontext.Kind) error {
	token, err := dec.ReadToken()
	if err == nil && token.Kind() != want {
		return errNodeShape
	}
	return err
}

// elements splits the array of an in.
func elements(array jsontext.Value) ([]jsontext.Value, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(array))
	if err := expect(dec, '['); err != nil {
		return nil, err
	}
	var items []jsontext.Value
	for dec.PeekKind() != ']' {
		item, err := dec.ReadValue()
		if err != nil {
			return nil, err
		}
		if items = append(items, item.Clone()); len(items) > maxTerms {
			return nil, errTooLarge
		}
	}
	return items, nil
}
