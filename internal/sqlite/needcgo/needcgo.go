// Package needcgo fails to compile without cgo, with a message that says so.
// The driver that needs cgo imports it, as its own errors would only list what
// go-sqlite3 then lacks.
package needcgo
