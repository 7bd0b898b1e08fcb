// Package rpc serves the stdio methods of docs/rpc.md to one client. It reaches
// the database only through package hostd, and leaves lines, ids and limits to
// package jsonrpc.
//
// [Serve] is the way in. The other exported names are what a method shares with
// the command of the same purpose, so that the two cannot drift apart.
//
// # Order
//
// A client may send requests without waiting for answers. Its commits apply in
// the order sent, and its reads see the commits sent before them. Nothing else
// waits, so a slow read or a wait for a lock delays no other call. The table in
// methods.go gives each method its place in that order, by one of the adapters
// in order.go.
//
// # A client that is slow or gone
//
// Answers and notifications block while the client does not read. So nothing
// that other members need, such as the writer lock or a role that is to pass on,
// may wait for one. At the end of the input, open calls are answered and
// subscriptions deliver the commits so far before Serve returns.
package rpc
