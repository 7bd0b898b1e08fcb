// Package query is hostd's filter language: its text and JSON forms, its
// evaluation in Go, and its translation to SQLite's SQL.
//
// A filter is an [Expr], read by [Parse] from either form:
//
//	age >= 30 and (addr.city = 'Oslo' or name ilike 'a%')
//	{"op":"gte","args":[{"ref":["age"]},{"val":30}]}
//
// Logic is three-valued and nothing is coerced. A comparison with null or with
// a missing field is unknown; across types = is false, != is true and < is
// unknown. A row matches only if the filter is true.
//
// Ascending order is booleans, numbers, text by code point, arrays, objects.
// Arrays and objects compare by their compact JSON text. Null and missing come
// last in either direction unless a [Term] says otherwise, and ties go by
// ascending key.
//
// [Expr.Match] and [Order.Position] give the same answers in Go as the
// statements of [Table.Select] give in SQLite. The package itself imports no
// driver: whoever runs the statements registers [Call] on the connection.
package query
