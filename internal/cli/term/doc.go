// Package term prints what commands have to say: tables and redrawn screens for
// a terminal, and one JSON value a line for all else. It opens no database.
//
// Stored text is not trusted, since a control character in it could act on the
// terminal. Tables and JSON escape it themselves. Whatever else a command prints
// must pass through [Escape], [EscapeLines] or [Clip].
package term
