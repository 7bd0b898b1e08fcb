package sqldriver

import (
	"database/sql/driver"
	"fmt"
	"slices"
)

// arguments are those of a script, which its statements take in turn.
type arguments struct {
	all []driver.NamedValue
	// taken counts those that earlier statements had.
	taken  int
	dropIn bool
}

func isNamed(arg driver.NamedValue) bool { return arg.Name != "" }

// take gives a statement its n positional arguments, and all named ones.
func (a *arguments) take(n int) ([]driver.NamedValue, error) {
	if a.taken == 0 && len(a.all) == n && !slices.ContainsFunc(a.all, isNamed) {
		a.taken = n
		return a.all, nil
	}
	if a.dropIn {
		return a.takeByPlace(n)
	}
	var own []driver.NamedValue
	skip := a.taken
	for _, arg := range a.all {
		switch {
		case isNamed(arg):
			own = append(own, arg)
		case skip > 0:
			skip--
		case len(own) < n:
			arg.Ordinal = len(own) + 1
			own = append(own, arg)
			a.taken++
		}
	}
	return own, nil
}

// takeByPlace is the bare driver's rule, by which a named argument also uses up a place.
func (a *arguments) takeByPlace(n int) ([]driver.NamedValue, error) {
	from, to := a.taken, a.taken+n
	if to > len(a.all) {
		return nil, fmt.Errorf("not enough args to execute query: want %d got %d", n, len(a.all)-from)
	} else if n == 0 {
		return nil, nil
	}
	own := slices.Clone(a.all[from:to])
	for i, arg := range a.all {
		if isNamed(arg) && (i < from || i >= to) {
			own = append(own, arg)
		}
	}
	for i := range own {
		own[i].Ordinal = i + 1
	}
	a.taken = to
	return own, nil
}

func numbered(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return args
}
