package protocol

import "context"

// Gate is called between making a request and sending it. It gives the context to
// send it with, or why it must not be sent. So a caller can have one commit checked
// and hashed while it waits to learn of the last.
type Gate func() (context.Context, error)

// Gated is embedded in what a hostd.CommitOption sets. The pointer keeps that comparable, as released.
type Gated struct{ Gate *Gate }

func (g *Gated) setGate(gate Gate) { g.Gate = &gate }

// WithGate makes a hostd.CommitOption that only this module can, for DB.Send.
// Call it as WithGate[hostd.CommitOption](gate).
func WithGate[Option ~func(C), C interface{ setGate(Gate) }](gate Gate) Option {
	return func(c C) { c.setGate(gate) }
}
