// Package protocol defines what members say to each other and store: ops,
// requests, outcomes, changes, error kinds, and the interface to an upstream. It
// does no I/O. What each kind of op takes and does is in the adapter's table of ops.
//
// # Compatibility
//
// Members of different builds share one file and one bus, so these never change
// once released:
//
//   - The JSON and msgpack names of fields. A build skips a field of a request
//     that it does not know, so one that changes the request's meaning needs a
//     capability as well.
//   - [Hash], which receipts store to tell a resend from a reused id, and
//     [Fingerprint] and [RowState.Hash], which an upstream must agree with.
//   - The form of [GeneratedID]: receipts are found by ranges of ids.
//   - The kinds and codes of an [Error].
//
// Package hostd has aliases of many types here, so their exported fields and
// methods are part of its API. What only hostd needs of those is a function.
package protocol
