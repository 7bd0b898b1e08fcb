package model

// UndoResult is the result of an undo op.
type UndoResult struct {
	// Rows counts the rows that it wrote.
	Rows int `json:"rows"`
	// Conflicts are what partial has skipped, or force has overwritten.
	Conflicts []UndoConflict `json:"conflicts,omitempty"`
	// MoreConflicts counts those that are not listed, as there were too many.
	MoreConflicts int `json:"moreConflicts,omitempty"`
}

// UndoConflict is a row that is no longer as a commit left it.
type UndoConflict struct {
	// Version is that commit's.
	Version    int64  `json:"version"`
	Collection string `json:"collection"`
	Key        string `json:"key"`
	// Row is "changed", "deleted", or, if the commit deleted it, "created" again or "expired" by now.
	// It is "duplicate" if a unique index refuses what it would become.
	Row string `json:"row"`
	// Fields are those that have changed, and Meta says that its metadata has.
	Fields []string `json:"fields,omitempty"`
	Meta   bool     `json:"meta,omitempty"`
}
