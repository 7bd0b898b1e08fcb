package adapter

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqlite"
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

// sqlDialect is a capability that names all that makes the same SQL mean something
// else in another process: its SQLite, and the zone of 'localtime'.
var sqlDialect = sync.OnceValue(func() string {
	zoneName, hasZone := os.LookupEnv("TZ")
	zone, _ := os.ReadFile("/etc/localtime") // without it the zone is UTC
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %q %q %q", SQLiteVersion(), sqlite.CompileOptions(), hasZone, zoneName, os.Getenv("TZDIR"), zone))
	return fmt.Sprintf("sql-%x", sum[:8])
})

// Capabilities lists what this process can commit for others. With a custom [SQLSetup],
// its SQL is like no other's.
func Capabilities(customSQL bool) []string {
	all := opKinds()
	for _, kind := range slices.Clone(all) {
		for _, f := range opSpecs[protocol.OpKind(kind)].features {
			all = addName(all, f.capability)
		}
	}
	if !customSQL {
		all = append(all, sqlDialect())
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
		if spec == nil || !has(string(op.Kind)) || op.Kind == protocol.OpSQL && !has(sqlDialect()) {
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
