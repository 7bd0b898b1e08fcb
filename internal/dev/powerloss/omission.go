package main

import (
	"fmt"
	"slices"
)

// omission names a flush to take out, to show that the checks would notice. It is
// empty, commitFlush, or the part whose flushes the disk ignores.
type omission string

// commitFlush is left out by hostd itself, which then runs at NORMAL.
const commitFlush omission = "commit"

var omissions = []omission{commitFlush, omission(walPart), omission(databasePart), omission(directoryPart)}

func (o omission) validate() error {
	if o != "" && !slices.Contains(omissions, o) {
		return fmt.Errorf("-without takes one of %q, not %q", omissions, o)
	}
	return nil
}

func (o omission) apply(events []event) []event {
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.kind == flushed && e.part == part(o) })
}
