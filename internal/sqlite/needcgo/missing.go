//go:build !cgo

package needcgo

const _ int = "hostd needs cgo for SQLite: install a C compiler and set CGO_ENABLED=1"
