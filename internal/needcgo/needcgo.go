// Package needcgo fails to compile without cgo, with a message that says so.
// The packages that use SQLite import it, as their own errors would only list
// what go-sqlite3 then lacks.
package needcgo
