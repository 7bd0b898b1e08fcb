package query

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// This file spells how SQL reads a field. Indexes store these expressions, and
// any SQLite since 3.40 may be the one to check or update an index. So they use
// only built-in functions, and keep clear of where versions differ: older ones
// end text at \u0000 and match a name by its spelling, newer ones end a name at
// \u0000. Changing a spelling changes the file format.

// safeEscapes rewrites a document so that no text in it contains NUL and no name
// contains \". U+0000 and U+0001 become pairs that sort as they did.
var safeEscapes = []string{
	`\\`, `\u005c`,
	`\"`, `\u0022`,
	`\u0001`, `\u0001\u0002`,
	`\u0000`, `\u0001\u0001`,
}

var (
	safeJSON     = strings.NewReplacer(safeEscapes...)
	originalJSON = strings.NewReplacer(`\u005c`, `\\`, `\u0022`, `\"`, `\u0001\u0002`, `\u0001`, `\u0001\u0001`, `\u0000`)
	safeText     = strings.NewReplacer("\x01", "\x01\x02", "\x00", "\x01\x01")
	originalText = strings.NewReplacer("\x01\x02", "\x01", "\x01\x01", "\x00")
)

// documentSQL is the row's document after safeJSON.
var documentSQL = func() string {
	sql := "value"
	for pair := range slices.Chunk(safeEscapes, 2) {
		sql = fmt.Sprintf("replace(%s,'%s','%s')", sql, pair[0], pair[1])
	}
	return `iif(instr(value,'\'),` + sql + ",value)"
}()

// typeSQL is the field's json_type, or NULL if there is no such field.
func typeSQL(path []string) string { return readSQL("json_type", path) }

// valueSQL is the field's value. Only together with its rank does it tell true
// from 1, or an array from text.
func valueSQL(path []string) string { return readSQL("json_extract", path) }

// rankSQL is the field's kind, or absent for null and missing.
func rankSQL(path []string, absent string) string {
	return fmt.Sprintf("CASE %s WHEN 'text' THEN %d WHEN 'integer' THEN %d WHEN 'real' THEN %[3]d "+
		"WHEN 'true' THEN %d WHEN 'false' THEN %[4]d WHEN 'array' THEN %d WHEN 'object' THEN %d ELSE %s END",
		typeSQL(path), kindText, kindNumber, kindBool, kindArray, kindObject, absent)
}

func readSQL(function string, path []string) string {
	reads := mapped(jsonPaths(path), func(p string) string {
		return function + "(" + documentSQL + "," + quote(p, "'") + ")"
	})
	return coalesceSQL(reads)
}

func coalesceSQL(args []string) string {
	switch {
	case len(args) == 1:
		return args[0]
	case len(args) > maxArgs:
		return coalesceSQL(mapped(slices.Collect(slices.Chunk(args, maxArgs)), coalesceSQL))
	}
	return "coalesce(" + strings.Join(args, ",") + ")"
}

// jsonPaths lists the SQLite paths under which the field may be found: a number
// names an element or a member, and a name may be spelled in several ways.
func jsonPaths(path []string) []string {
	var all []string
	for _, spell := range spellings {
		paths := []string{"$"}
		for i, step := range path {
			name := quoteJSON(step)
			member := `."` + safeJSON.Replace(spell(name[1:len(name)-1])) + `"`
			next := mapped(paths, func(p string) string { return p + member })
			if _, ok := arrayPosition(step); ok && i > 0 {
				next = append(mapped(paths, func(p string) string { return p + "[" + step + "]" }), next...)
			}
			paths = next
		}
		if !slices.Contains(all, paths[0]) {
			all = append(all, paths...)
		}
	}
	return all
}

// spellings are the ways in which common encoders write a name: as JavaScript
// does, as Python does, as Go does and as .NET does.
var spellings = []func(string) string{
	func(name string) string { return name },
	escaping(`\u%04x`, func(r rune) bool { return r > '~' }),
	escaping(`\u%04x`, func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) }),
	escaping(`\u%04X`, func(r rune) bool { return r > '~' || strings.ContainsRune("<>&'+`", r) }),
}

func escaping(format string, escaped func(rune) bool) func(string) string {
	return func(name string) string {
		var b strings.Builder
		for _, r := range name {
			if !escaped(r) {
				b.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, format, unit)
			}
		}
		return b.String()
	}
}
