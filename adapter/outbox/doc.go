// Package outbox keeps the tables of sync through an authority: which
// collections are bound to which scope, the transactions that the upstream has
// yet to confirm, and the rows as it last confirmed them. It does no I/O but
// SQL; package replica talks to the upstream.
//
// This package is part of hostd's engine. It is not covered by the
// compatibility promise: use package hostd.
//
// # The invariant
//
// A synced row, as readers see it, is its confirmed value with the outbox's
// writes on top. Two things keep that true:
//
//   - A local commit adds its writes to the outbox in its own transaction
//     (capture.go). That is an [adapter.Observer], so whoever opens a file to
//     write must pass [Observe] to [adapter.NewFile].
//   - Whatever changes confirmed values, or takes a transaction out of the
//     outbox, works the rows out again and logs the difference (rebase.go).
//
// The tables are part of format 1, so package adapter creates them.
package outbox
