package adapter

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/query"
	"github.com/hostd/hostd/internal/sqlite"
)

// The capabilities that are not named after a kind of op, a field or a form of query.
const (
	capabilitySchema = "schema" // checks a request's Schemas
	capabilityEpoch  = "epoch"  // and its Epochs
	capabilityWhere  = "where"  // picks rows by a filter
	capabilityKeyed  = "keyed"  // makes and drops keyed indexes
	// CapabilityExpiry is needed for each op on a collection whose rows may expire.
	CapabilityExpiry = "ttlMs"
)

// newFields are those of an op that the first release lacks. Each is a
// capability: an older leader would skip it, and commit the rest.
var newFields = []string{"unset", "orderBy", "limit", "offset", "generateKey", CapabilityExpiry, "ifExists", "ifChanges"}

func formCapabilities(forms []string) (all []string) {
	for _, form := range forms {
		all = append(all, "query-"+form)
	}
	return all
}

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
	all := slices.Concat(opKinds(), newFields, formCapabilities(query.AllForms()))
	if !customSQL {
		all = append(all, sqlDialect())
	}
	return append(all, capabilitySchema, capabilityEpoch, capabilityWhere, capabilityKeyed)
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
		for _, field := range protocol.AppendFieldNames(make([]string, 0, 8), op) {
			if slices.Contains(newFields, field) && !has(field) {
				return false
			}
		}
		if spec.needed != nil && slices.ContainsFunc(spec.needed(op), func(needed string) bool { return !has(needed) }) {
			return false
		}
	}
	if slices.ContainsFunc(r.Fences, func(f protocol.Fence) bool { _, isClaim := f.Job(); return isClaim }) && !has(string(protocol.OpQueue)) {
		return false
	}
	return (len(r.Epochs) == 0 || has(capabilityEpoch)) && (len(r.Schemas) == 0 || has(capabilitySchema))
}

// NeedsNewerLeader reports whether a request has, or may have, an op on a collection that a leader with
// these capabilities would not do right by: one whose rows may expire, or one that keeps its history.
func (f *File) NeedsNewerLeader(r *protocol.Request, capabilities []string) bool {
	if slices.Contains(capabilities, CapabilityExpiry) && slices.Contains(capabilities, string(protocol.OpUndo)) {
		return false
	}
	c, err := f.acquire()
	if err != nil {
		return true
	}
	defer f.release(c)
	for i, op := range r.Ops {
		if i > 0 && op.Collection == r.Ops[i-1].Collection {
			continue
		}
		if expiring, err := c.Expiring(op.Collection); expiring || err != nil {
			return true
		}
		if recorded, err := c.Recorded(op.Collection); recorded != nil || err != nil {
			return true
		}
	}
	return false
}
