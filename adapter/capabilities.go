package adapter

import (
	"slices"

	"github.com/hostd/hostd/internal/protocol"
)

// The capabilities of checking a request's Schemas and its Epochs. Those of its
// ops are in the table of ops.
const (
	capabilitySchema = "schema"
	capabilityEpoch  = "epoch"
)

func opKinds() []string {
	var kinds []string
	for kind := range opSpecs {
		kinds = append(kinds, string(kind))
	}
	slices.Sort(kinds)
	return kinds
}

// Capabilities lists what this build can commit for others.
func Capabilities() []string {
	all := opKinds()
	for _, kind := range slices.Clone(all) {
		for _, f := range opSpecs[protocol.OpKind(kind)].features {
			all = addName(all, f.capability)
		}
	}
	return append(all, capabilitySchema, capabilityEpoch)
}

// maxForwarded bounds a request that goes to the leader. A larger one is a batch
// by itself anyway, and the leader would hold those of all members at once.
const maxForwarded = 4 << 20

// CommittableBy reports whether a leader with these capabilities understands all
// of a request from NewRequest, and should get it. If not, the sender must commit it itself.
func CommittableBy(r *protocol.Request, capabilities []string) bool {
	if r.Size() > maxForwarded {
		return false
	}
	has := func(capability string) bool { return slices.Contains(capabilities, capability) }
	for i := range r.Ops {
		op := &r.Ops[i]
		spec := opSpecs[op.Kind]
		if spec == nil || !has(string(op.Kind)) {
			return false
		}
		for _, f := range spec.features {
			if f.usedBy(op) && !has(f.capability) {
				return false
			}
		}
	}
	return (len(r.Epochs) == 0 || has(capabilityEpoch)) && (len(r.Schemas) == 0 || has(capabilitySchema))
}
