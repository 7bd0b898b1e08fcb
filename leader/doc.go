// Package leader decides who holds a role, and how a request reaches the writer.
//
// A [Router] finds the leader or becomes it. Its place in one term is a [Route]:
// it runs the hub, is connected to it, or commits direct. One goroutine owns the
// route (route.go), and replaces it when the term ends (election.go). Requests
// wait in a queue that outlives routes (calls.go), so a failover is no error to
// a caller. [Roles] elects the holders of all other roles, with no bus.
//
// Safety never rests on this package. Two members may both think that they
// lead, and a request may be sent twice: the writer checks terms and receipts
// inside its transaction. A mistake here costs time.
//
// The decisions are in internal/election and internal/inflight, which do no I/O.
//
// This package is part of hostd's engine. It is not covered by the compatibility
// promise: use package hostd.
package leader
