package tanstack

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Conversions counts the values that TanStack DB stores as tagged objects.
type Conversions struct {
	Dates     int // now RFC 3339 text
	BigInts   int // now integers, with every digit
	NonFinite int // now the text NaN, Infinity or -Infinity
}

const tag = `"__tanstack_db_persisted_type__"`

var (
	integer   = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	nonFinite = map[string]string{"nan": `"NaN"`, "infinity": `"Infinity"`, "-infinity": `"-Infinity"`}
)

// convert replaces the tagged objects in doc and leaves every other byte alone.
func (c *Conversions) convert(doc []byte) ([]byte, error) {
	if !bytes.Contains(doc, []byte(tag)) {
		return doc, json.Unmarshal(doc, new(jsontext.Value))
	}
	type object struct {
		start  int64
		tagged bool
	}
	var (
		out    []byte
		copied int64
		open   []object
	)
	dec := jsontext.NewDecoder(bytes.NewBuffer(doc))
	for first := true; first || dec.StackDepth() > 0; first = false {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		switch end := dec.InputOffset(); token.Kind() {
		case '{':
			open = append(open, object{start: end - 1})
		case '"':
			if kind, n := dec.StackIndex(dec.StackDepth()); kind == '{' && n%2 == 1 && bytes.HasSuffix(doc[:end], []byte(tag)) {
				open[len(open)-1].tagged = true
			}
		case '}':
			closed := open[len(open)-1]
			open = open[:len(open)-1]
			if !closed.tagged || closed.start < copied {
				continue
			}
			plain, err := c.plain(doc[closed.start:end])
			if err != nil {
				return nil, err
			}
			out, copied = append(append(out, doc[copied:closed.start]...), plain...), end
		}
	}
	return append(out, doc[copied:]...), nil
}

// plain converts one object that has the tag. One of a type that TanStack DB
// does not write is the user's own data, and stays.
func (c *Conversions) plain(object []byte) ([]byte, error) {
	var tagged struct {
		Type  string  `json:"__tanstack_db_persisted_type__"`
		Value *string `json:"value"`
	}
	switch valid := json.Unmarshal(object, &tagged) == nil && tagged.Value != nil; {
	case valid && tagged.Type == "date":
		c.Dates++
		return jsontext.AppendQuote(nil, *tagged.Value)
	case valid && tagged.Type == "bigint":
		if !integer.MatchString(*tagged.Value) {
			return nil, fmt.Errorf("the bigint %.40q is no integer", *tagged.Value)
		}
		c.BigInts++
		return []byte(*tagged.Value), nil
	case valid && nonFinite[tagged.Type] != "":
		c.NonFinite++
		return []byte(nonFinite[tagged.Type]), nil
	}
	return object, nil
}
