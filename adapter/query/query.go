// Package query names the types in which a source is told what to load. They
// are the fields of hostd.Subset.
package query

import "github.com/hostd/hostd/internal/query"

// Expr is a filter. Its zero value matches every row. A source can
//   - test a row with Match(key, document);
//   - ask IsZero whether there is a filter at all;
//   - pass it on as text with String, or as a tree with json.Marshal.
type Expr = query.Expr

// Order is a list of terms to sort by, each with Expr, Descending and
// NullsFirst. Ties go by ascending key. A source can
//   - sort rows with Compare, on what Position(key, document) returns for each;
//   - pass it on as text with String, or as a list with json.Marshal.
type Order = query.Order

// SyntaxError is the cause of an invalid filter or order, for errors.As. Its
// fields are Text, the whole input; Offset, that of the fault in bytes; and Message.
type SyntaxError = query.SyntaxError
