package source

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/source/demand"
)

// Subset converts to hostd.Subset. Its JSON is how a want describes it on the bus.
type Subset struct {
	ID      string      `json:"id"`
	Key     string      `json:"key,omitzero"`
	Where   query.Expr  `json:"where,omitzero"`
	OrderBy query.Order `json:"orderBy,omitzero"`
	Limit   *int        `json:"limit,omitzero"`
}

func (s Subset) String() string {
	if s.Key != "" {
		return s.Key
	}
	parts := []string{"all"}
	if !s.Where.IsZero() {
		parts[0] = s.Where.String()
	}
	if len(s.OrderBy) > 0 {
		parts = append(parts, "order by "+s.OrderBy.String())
	}
	if s.Limit != nil {
		parts = append(parts, fmt.Sprint("limit ", *s.Limit))
	}
	return strings.Join(parts, " ")
}

// RemoteQuery converts to hostd.RemoteQuery, and crosses the bus likewise.
type RemoteQuery struct {
	ID   string          `json:"id,omitzero"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args,omitzero"`
}

func newWant(kind demand.Kind, canonical string, spec any) (demand.Want, error) {
	text, err := protocol.Marshal(spec)
	if len(text) > protocol.MaxMessage {
		err = protocol.Errorf(protocol.Invalid, "the %s has %d bytes, past the limit of 1 MiB", kind, len(text))
	}
	sum := sha256.Sum256([]byte(string(kind) + ":" + canonical))
	return demand.Want{ID: hex.EncodeToString(sum[:16]), Kind: kind, Spec: text}, err
}

// subsetWant asks for all the rows that it takes to answer q.
func subsetWant(q query.Query) (demand.Want, error) {
	q = query.ForSource(q)
	needed := query.Query{Where: q.Where}
	if q.Limit != nil && q.After == "" && *q.Limit <= math.MaxInt-q.Offset {
		needed.OrderBy, needed.Limit = q.OrderBy, new(q.Offset+*q.Limit)
	}
	return newWant(demand.Subset, needed.Canonical(), Subset{Where: needed.Where, OrderBy: needed.OrderBy, Limit: needed.Limit})
}

func subsetOf(want demand.Want) (subset Subset, err error) {
	if want.Kind != demand.Subset && want.Kind != demand.Row {
		return subset, fmt.Errorf("it does not know demand of the kind %q", want.Kind)
	}
	err = json.Unmarshal(want.Spec, &subset)
	subset.ID = want.ID
	return subset, err
}

func (q RemoteQuery) want() (demand.Want, error) {
	err := protocol.CheckText("remote query's name", q.Name, protocol.MaxName)
	if err == nil && q.ID != "" {
		err = protocol.CheckText("remote query's id", q.ID, protocol.MaxName)
	}
	var args []byte
	if err == nil && len(q.Args) > 0 {
		if args, err = smallJSON("arguments", q.Args); err == nil {
			args, err = jsontext.AppendFormat(nil, args, jsontext.ReorderRawObjects(true))
		}
	}
	if err != nil {
		return demand.Want{}, err
	}
	return newWant(demand.Query, fmt.Sprintf("%q%s", q.Name, args), RemoteQuery{Name: q.Name, Args: args})
}

func remoteQueryOf(want demand.Want) (q RemoteQuery, err error) {
	err = json.Unmarshal(want.Spec, &q)
	q.ID = want.ID
	return q, err
}

// smallJSON encodes and checks a value that has to cross the bus.
func smallJSON(what string, value any) ([]byte, error) {
	text, err := protocol.Marshal(value)
	if err != nil {
		return nil, err
	}
	if len(text) > protocol.MaxMessage {
		return nil, protocol.Errorf(protocol.Invalid, "a remote query's %s cannot have %d bytes: the limit is 1 MiB", what, len(text))
	}
	return protocol.CheckValue(text)
}

func describeWant(want demand.Want) string {
	text := string(want.Spec)
	if subset, err := subsetOf(want); err == nil {
		text = subset.String()
	} else if q, err := remoteQueryOf(want); err == nil {
		text = strings.TrimSpace(q.Name + " " + string(q.Args))
	}
	return fmt.Sprintf("%.500s", text)
}
