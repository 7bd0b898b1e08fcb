package adapter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd/hostd/adapter/model"
	"github.com/hostd/hostd/internal/protocol"
)

// NewRequest validates a commit. The request shares no memory with ops.
// An empty id is generated when the request is sent.
func NewRequest(id string, ops []protocol.Op) (*protocol.Request, error) {
	r := &protocol.Request{ID: id, Chosen: id != "", Ops: make([]protocol.Op, min(len(ops), protocol.MaxOps))}
	if err := checkCommit(id, ops, r.Ops); err != nil {
		return nil, err
	}
	r.Hash = protocol.Hash(r.Ops)
	return r, nil
}

// Validate returns the error of NewRequest, without the cost of a request.
func Validate(id string, ops []protocol.Op) error {
	return checkCommit(id, ops, make([]protocol.Op, 1))
}

// checkCommit leaves the checked ops in checked, as far as that has room.
func checkCommit(id string, ops, checked []protocol.Op) error {
	if len(ops) == 0 {
		return protocol.Errorf(protocol.Invalid, "a commit needs at least one op")
	}
	if id != "" {
		if err := protocol.CheckText("id", id, protocol.MaxName); err != nil {
			return err
		}
	}
	size := 0
	for i := range ops {
		op := &checked[min(i, len(checked)-1)]
		*op = ops[i]
		if err := checkOp(op); err != nil {
			return protocol.InOp(i, len(ops), err)
		}
		if size += protocol.OpSize(op); size > protocol.MaxCommit {
			return protocol.Errorf(protocol.Invalid, "the commit is past the limit of 64 MiB at op %d: split it", i+1)
		}
	}
	return nil
}

// checkOp validates an op and brings it into the form that is stored, without
// changing memory that it shares with the caller.
func checkOp(op *protocol.Op) error {
	if err := model.BuildError(op); err != nil {
		return err
	}
	spec := opSpecs[op.Kind]
	if spec == nil {
		return protocol.Errorf(protocol.Invalid, "unknown op %.40q: use one of %s", op.Kind, strings.Join(opKinds(), ", "))
	}
	err := spec.checkFields(op)
	if op.Collection != "" {
		err = cmp.Or(err, protocol.CheckCollection(op.Collection))
	}
	if op.Key != "" {
		err = cmp.Or(err, protocol.CheckKey(op.Key))
	}
	if err != nil {
		return err
	}
	if err := checkConditionsAndTTL(op); err != nil {
		return err
	}
	if spec.check == nil {
		return nil
	}
	return spec.check(op)
}

func checkConditionsAndTTL(op *protocol.Op) error {
	for _, number := range []**int64{&op.IfVersion, &op.IfChanges, &op.TTLMs} {
		if *number != nil {
			*number = new(**number) // the caller's may change
		}
	}
	switch {
	case op.IfVersion != nil && (*op.IfVersion < 0 || op.Key == ""):
		return protocol.Errorf(protocol.Invalid, "ifVersion needs a key and a version of 0 or more")
	case op.IfExists && op.Key == "":
		return protocol.Errorf(protocol.Invalid, "ifExists needs a key")
	case op.IfChanges != nil && *op.IfChanges < 0:
		return protocol.Errorf(protocol.Invalid, "ifChanges needs a count of 0 or more")
	case op.TTLMs != nil:
		return checkTTL(*op.TTLMs)
	}
	return nil
}

func (spec *opSpec) checkFields(op *protocol.Op) error {
	given := protocol.AppendFieldNames(make([]string, 0, 8), op)
	for _, name := range spec.needs {
		if !slices.Contains(given, name) {
			return protocol.Errorf(protocol.Invalid, "%s needs a %s that is not empty", op.Kind, name)
		}
	}
	for _, name := range given {
		if !slices.Contains(spec.needs, name) && !slices.Contains(spec.may, name) {
			return protocol.Errorf(protocol.Invalid, "%s takes no %s", op.Kind, name)
		}
	}
	return nil
}
