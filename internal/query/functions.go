package query

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// function is an operator: how many arguments it takes and what it gives for
// them. No function fails or gives "missing": what makes no sense is null.
type function struct {
	min, max int
	apply    func(args []value) value // nil where node.eval does the work
}

var functions = map[string]function{
	opKey: {0, 0, nil},
	opAnd: {1, maxTerms, nil},
	opOr:  {1, maxTerms, nil},
	opIn:  {2, 2, nil},
	opNot: unary(func(v value) value {
		if v.kind != kindBool {
			return null
		}
		return boolean(v.isFalse())
	}),

	opIsNull:  {1, 1, func(a []value) value { return boolean(a[0].kind == kindNull) }},
	opMissing: {1, 1, func(a []value) value { return boolean(a[0].kind == kindMissing) }},
	opAbsent:  {1, 1, func(a []value) value { return boolean(a[0].absent()) }},

	opEq:  binary(func(a, b value) value { return boolean(compare(a, b) == 0) }),
	opGt:  ordering(func(c int) bool { return c > 0 }),
	opGte: ordering(func(c int) bool { return c >= 0 }),
	opLt:  ordering(func(c int) bool { return c < 0 }),
	opLte: ordering(func(c int) bool { return c <= 0 }),

	opMember:  binary(member),
	opLike:    matching(func(r rune) rune { return r }),
	opIlike:   matching(fold),
	opMatches: binary(matches),

	opCollate: {2, 2, collated},
	// These two stand for several values, which Row.values gives.
	opEach:  unary(func(value) value { return null }),
	opWords: unary(func(value) value { return null }),

	"lower":    casing(strings.ToLower),
	"upper":    casing(strings.ToUpper),
	"length":   unary(length),
	opConcat:   {1, maxArgs, concat},
	opCoalesce: {1, maxArgs, coalesce},

	"add":      arithmetic((*big.Int).Add, func(a, b float64) float64 { return a + b }),
	"subtract": arithmetic((*big.Int).Sub, func(a, b float64) float64 { return a - b }),
	"multiply": arithmetic((*big.Int).Mul, func(a, b float64) float64 { return a * b }),
	"divide":   arithmetic(exactQuotient, func(a, b float64) float64 { return a / b }),
	"modulo":   arithmetic(remainder, math.Mod),

	opInstant:  unary(instant),
	"date":     dated(func(t time.Time) value { return text(t.Format(time.DateOnly)) }),
	"datetime": dated(func(t time.Time) value { return text(t.Format("2006-01-02T15:04:05.000Z")) }),
	"year":     datePart(time.Time.Year),
	"month":    datePart(func(t time.Time) int { return int(t.Month()) }),
	"day":      datePart(time.Time.Day),
	"hour":     datePart(time.Time.Hour),
	"minute":   datePart(time.Time.Minute),
	"second":   datePart(time.Time.Second),
	"weekday":  datePart(func(t time.Time) int { return int(t.Weekday()) }),
	"epoch":    dated(func(t time.Time) value { return float(float64(t.UnixMicro()) / 1e6) }),
}

func unary(f func(value) value) function {
	return function{1, 1, func(args []value) value {
		if args[0].absent() {
			return null
		}
		return f(args[0])
	}}
}

func binary(f func(a, b value) value) function {
	return function{2, 2, func(args []value) value {
		if args[0].absent() || args[1].absent() {
			return null
		}
		return f(args[0], args[1])
	}}
}

func ordering(accepts func(int) bool) function {
	return binary(func(a, b value) value {
		if a.kind != b.kind {
			return null
		}
		return boolean(accepts(compare(a, b)))
	})
}

// member is in for an array of the row's.
func member(v, array value) value {
	if array.kind != kindArray {
		return null
	}
	result := boolean(false)
	for _, item := range array.elements() {
		if item.absent() {
			result = null
		} else if compare(item, v) == 0 {
			return boolean(true)
		}
	}
	return result
}

func casing(convert func(string) string) function {
	return unary(func(v value) value {
		if v.kind != kindText {
			return v
		}
		return text(convert(v.s))
	})
}

func length(v value) value {
	switch v.kind {
	case kindText:
		return integer(int64(utf8.RuneCountInString(v.s)))
	case kindArray:
		dec := jsontext.NewDecoder(bytes.NewBufferString(v.s))
		var n int64
		for _, err := dec.ReadToken(); err == nil && dec.PeekKind() != ']'; err = dec.SkipValue() {
			n++
		}
		return integer(n)
	}
	return null
}

func concat(args []value) value {
	var joined strings.Builder
	for _, v := range args {
		switch v.kind {
		case kindText:
			joined.WriteString(v.s)
		case kindBool, kindNumber:
			joined.WriteString(v.json())
		case kindArray, kindObject:
			return null
		}
	}
	return text(joined.String())
}

func coalesce(args []value) value {
	if i := slices.IndexFunc(args, func(v value) bool { return !v.absent() }); i >= 0 {
		return args[i]
	}
	return null
}

// arithmetic is exact while operands and result fit int64, and in float64
// otherwise. exact returns nil where there is no integer result.
func arithmetic(exact func(z, a, b *big.Int) *big.Int, approximate func(a, b float64) float64) function {
	return binary(func(a, b value) value {
		if a.kind != kindNumber || b.kind != kindNumber {
			return null
		}
		if x, y := a.whole(), b.whole(); x != nil && y != nil {
			if z := exact(new(big.Int), x, y); z != nil && z.IsInt64() {
				return integer(z.Int64())
			}
		}
		f := approximate(a.float(), b.float())
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return null
		}
		return float(f)
	})
}

// whole returns a number that fits int64, however it was written, or else nil.
func (v value) whole() *big.Int {
	if !v.isFloat {
		return big.NewInt(v.i)
	}
	if v.f == math.Trunc(v.f) && v.f >= -0x1p63 && v.f < 0x1p63 {
		return big.NewInt(int64(v.f))
	}
	return nil
}

func exactQuotient(z, a, b *big.Int) *big.Int {
	if rest := remainder(z, a, b); rest == nil || rest.Sign() != 0 {
		return nil
	}
	return z.Quo(a, b)
}

func remainder(z, a, b *big.Int) *big.Int {
	if b.Sign() == 0 {
		return nil
	}
	return z.Rem(a, b)
}

// dated applies f to RFC 3339 text, or to a bare date, as a time in UTC.
func dated(f func(time.Time) value) function {
	return unary(func(v value) value {
		layout := time.RFC3339
		if len(v.s) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		// RFC 3339 also allows a lower-case t and z, and a space for the T.
		t, err := time.Parse(layout, strings.Replace(strings.ToUpper(v.s), " ", "T", 1))
		if err != nil {
			return null
		}
		return f(t.UTC())
	})
}

func datePart(part func(time.Time) int) function {
	return dated(func(t time.Time) value { return integer(int64(part(t))) })
}
