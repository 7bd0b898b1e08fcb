//go:build !hostd_crash

package crash

// At does nothing in this build.
func At(Point) {}

// Without is false in this build.
func Without(Check) bool { return false }

// Pretend returns "" in this build.
func Pretend(string) string { return "" }
