package writer

import (
	"context"
	"slices"

	"github.com/hostd/hostd/internal/protocol"
)

// fencesKey is the context key of the fences on the database at a path. A job
// that holds a role in one database is free to write to another.
type fencesKey string

// WithFence returns a context whose writes to the database at a resolved path
// are refused once the fence's term has ended. The fences of ctx still apply.
func WithFence(ctx context.Context, path string, fence protocol.Fence) context.Context {
	outer, _ := ctx.Value(fencesKey(path)).([]protocol.Fence)
	return context.WithValue(ctx, fencesKey(path), append(slices.Clip(outer), fence))
}

// Fences returns the terms that a write made with ctx must check. The caller must not change them.
func (w *Writer) Fences(ctx context.Context) []protocol.Fence {
	fences, _ := ctx.Value(fencesKey(w.file.Path())).([]protocol.Fence)
	return fences
}
