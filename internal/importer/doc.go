// Package importer puts records into a database: JSON Lines, JSON arrays of
// objects or objects one after another, through a [Reader], or the collections of
// a TanStack DB file. Its memory does not grow with the input, and it reaches the
// database only through package hostd.
//
// An import is not atomic. It commits in chunks, so that other writers keep
// going, and an error says how many rows were written. [Checked] and [TanStack]
// read all of the input before they open the database, so bad input writes and
// creates nothing. [Stream] commits records as they arrive.
//
// When the context ends, a chunk that was sent is still awaited. A read of the
// input cannot be cancelled and is not awaited, so do not use the Reader again.
package importer
