package adapter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

// spy writes down what it hears of the collection "c", and fails at the first
// call that starts with failAt.
type spy struct {
	heard  []string
	failAt string
	err    error
}

func (s *spy) hear(call string) error {
	if s.heard = append(s.heard, call); s.err != nil && strings.HasPrefix(call, s.failAt) {
		return s.err
	}
	return nil
}

func (s *spy) Op(op *protocol.Op) error           { return s.hear("op " + string(op.Kind)) }
func (s *spy) WantsRows(collection string) bool   { return collection == "c" }
func (s *spy) Log(commit protocol.Entry) error    { return s.hear(fmt.Sprint("log ", commit.Version)) }
func (s *spy) IgnoresPuts(collection string) bool { return collection != "c" }
func (s *spy) Drop()                              { _ = s.hear("drop") }

func (s *spy) Row(_ string, before, after protocol.Row) error {
	return s.hear(fmt.Sprintf("row %s %s@%d to %s@%d", after.Key, before.Value, before.Version, after.Value, after.Version))
}

func observed(t *testing.T, o *spy) *Tx {
	s := newSender(t, Settings{}, func(*Tx) Observer { return o })
	tx, err := s.conn.Begin()
	s.check(err)
	return tx
}

func applyAll(t *testing.T, tx *Tx, ops ...protocol.Op) (protocol.Outcome, error) {
	t.Helper()
	r, err := NewRequest(fmt.Sprint("id-", newIdentity()), ops)
	if err != nil {
		t.Fatal(err)
	}
	return tx.Apply(t.Context(), r)
}

func keyOp(kind protocol.OpKind, collection, key, value string) protocol.Op {
	return protocol.Op{Kind: kind, Collection: collection, Key: key, Value: []byte(value)}
}

func TestAnObserverHearsOfEachCommit(t *testing.T) {
	o := &spy{}
	tx := observed(t, o)
	for _, step := range []struct {
		ops  []protocol.Op
		want []string
	}{
		{[]protocol.Op{keyOp("put", "c", "a", `{}`), keyOp("put", "c", "b", `{}`), keyOp("put", "other", "a", `{}`)},
			[]string{"op put", "row a @0 to {}@1", "op put", "row b @0 to {}@1", "op put", "log 1"}},
		{[]protocol.Op{keyOp("patch", "c", "a", `{"n":1}`)},
			[]string{"op patch", `row a {}@1 to {"n":1}@2`, "log 2"}},
		{[]protocol.Op{keyOp("delete", "c", "a", ""), keyOp("insert", "c", "b", `{}`)},
			[]string{"op delete", `row a {"n":1}@2 to @0`, "drop"}},
		{[]protocol.Op{keyOp("delete", "c", "missing", "")},
			[]string{"op delete", "log 3"}},
		{[]protocol.Op{keyOp("truncate", "c", "", "")},
			[]string{"op truncate", `row a {"n":1}@2 to @0`, "row b {}@1 to @0", "log 4"}},
	} {
		o.heard = nil
		if _, err := applyAll(t, tx, step.ops...); err != nil || !slices.Equal(o.heard, step.want) {
			t.Errorf("heard %q with error %v, want %q", o.heard, err, step.want)
		}
	}
}

func TestAnObserversErrorLeavesNoWrite(t *testing.T) {
	refusal := protocol.Errorf(protocol.Conflict, "no")
	one := []protocol.Op{keyOp("put", "c", "a", `{}`)}
	two := []protocol.Op{one[0], keyOp("put", "c", "b", `{}`)}
	for name, c := range map[string]struct {
		spy      spy
		ops      []protocol.Op
		rejected bool // as opposed to failing the transaction
	}{
		"Op rejects":                    {spy{failAt: "op", err: refusal}, one, true},
		"Row rejects under a savepoint": {spy{failAt: "row b", err: refusal}, two, true},
		"Row fails without a savepoint": {spy{failAt: "row", err: refusal}, one, false},
		"an error of no kind fails":     {spy{failAt: "op", err: errors.New("broken")}, two, false},
		"Log fails":                     {spy{failAt: "log", err: refusal}, one, false},
	} {
		t.Run(name, func(t *testing.T) {
			tx := observed(t, &c.spy)
			outcome, err := applyAll(t, tx, c.ops...)
			if (outcome.Err != nil) != c.rejected || (err == nil) != c.rejected {
				t.Fatalf("rejection %v, error %v", outcome.Err, err)
			}
			if err != nil {
				tx.Rollback()
			}
			if has, err := tx.HasRows("c"); has || err != nil {
				t.Errorf("has rows: %v, %v", has, err)
			}
		})
	}
}
