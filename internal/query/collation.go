package query

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// textVersion changes whenever the same text may get other words, cases or sort keys.
const textVersion = "1 unicode " + unicode.Version + " " + norm.Version + " cldr " + collate.CLDRVersion

// maxCollated is how many code points of a text decide its place. A sort key is several times as long.
const maxCollated = 1000

// collation is a language's order of text, with the options of JavaScript's Intl.Collator.
type collation struct {
	locale      string // a BCP 47 tag without the options below
	numeric     bool
	sensitivity string
}

// sensitivities has the part of a tag for each.
var sensitivities = map[string]string{"base": "-ks-level1", "accent": "-ks-level2", "case": "-kc-ks-level1", "variant": ""}

// parseCollation reads a tag such as sv-u-kn-ks-level1.
func parseCollation(text string) (collation, error) {
	c := collation{sensitivity: "variant"}
	if _, err := language.Parse(text); err != nil {
		return c, fmt.Errorf("%.40q is no language tag, such as 'sv' or 'en-u-kn': %w", text, err)
	}
	name, extension, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(text, "_", "-")), "-u-")
	options, key := map[string]string{}, ""
	for part := range strings.SplitSeq(extension, "-") {
		if len(part) == 2 {
			key, options[part] = part, "true"
		} else if part != "" {
			options[key] = part
		}
	}
	allowed := map[string][]string{"kn": {"true", "false"}, "kc": {"true", "false"}, "ks": {"level1", "level2", "level3"}}
	for key, setting := range options {
		if key != "co" && !slices.Contains(allowed[key], setting) || key == "kc" && setting == "true" && options["ks"] != "level1" {
			return c, fmt.Errorf("%.40q has an option that hostd lacks; there are co, kn, ks-level1 to ks-level3, and kc with ks-level1", text)
		}
	}
	if c.locale, c.numeric = language.Make(name).String(), options["kn"] == "true"; options["co"] != "" {
		c.locale += "-u-co-" + options["co"]
	}
	switch {
	case options["kc"] == "true":
		c.sensitivity = "case"
	case options["ks"] == "level1":
		c.sensitivity = "base"
	case options["ks"] == "level2":
		c.sensitivity = "accent"
	}
	return c, nil
}

// tag spells c so that equal collations are spelled alike.
func (c collation) tag() string {
	options := sensitivities[c.sensitivity]
	if c.numeric {
		options = "-kn" + options
	}
	if options != "" && !strings.Contains(c.locale, "-u-") {
		options = "-u" + options
	}
	return c.locale + options
}

// apply returns the expression that sorts as n does under c.
func (c collation) apply(n *node) (*node, error) {
	return assemble(opCollate, n, newVal(jsontext.Value(quoteJSON(c.tag()))))
}

// collationOf takes such an expression apart, and leaves any other as it is.
func collationOf(n *node) (*node, collation) {
	if n == nil || n.op != opCollate {
		return n, collation{}
	}
	c, _ := parseCollation(n.args[1].val.s) // tag has spelled it
	return n.args[0], c
}

// collator makes sort keys, for one goroutine at a time.
type collator struct {
	collation
	rules  *collate.Collator
	buffer collate.Buffer
}

// collators has those that are idle, by tag. They are slow to make.
var collators = sync.Pool{New: func() any { return map[string]*collator{} }}

// sortedAs has the languages for which package collate finds no rules, and one with the same.
var sortedAs = map[string]string{"nb": "nn", "no": "nn", "bs": "hr", "sr-Latn": "hr"}

func newCollator(tag string) *collator {
	c, _ := parseCollation(tag) // what is none gives the order that all languages start from
	level := map[string]string{"base": "level1", "case": "level1", "accent": "level2"}[c.sensitivity]
	locale := language.Make(c.locale)
	base, script, _ := locale.Raw()
	if twin := cmp.Or(sortedAs[base.String()], sortedAs[base.String()+"-"+script.String()]); twin != "" {
		locale = language.Make(twin)
	}
	locale, _ = locale.SetTypeForKey("ks", cmp.Or(level, "level3")) // each is well-formed
	return &collator{collation: c, rules: collate.New(locale, collate.OptionsFromTag(locale))}
}

// collated gives text that sorts by code point as its first argument does under its second.
func collated(args []value) value {
	if args[0].absent() {
		return null
	} else if args[0].kind != kindText {
		return args[0]
	}
	idle, tag := collators.Get().(map[string]*collator), args[1].s
	defer collators.Put(idle)
	if idle[tag] == nil {
		idle[tag] = newCollator(tag)
	}
	return text(sortedBase64.EncodeToString(idle[tag].key(args[0].s)))
}

var (
	sortedBase64 = base64.NewEncoding("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz").WithPadding(base64.NoPadding)
	digitRuns    = regexp.MustCompile(`[0-9]+`)
)

// key does numbers and the case level itself, as the package gets both wrong.
func (c *collator) key(s string) []byte {
	if s = norm.NFC.String(fmt.Sprintf("%.*s", maxCollated, s)); c.numeric {
		s = digitRuns.ReplaceAllStringFunc(s, func(digits string) string {
			digits = strings.TrimLeft(digits, "0")
			return fmt.Sprintf("%04d%s", len(digits), digits)
		})
	}
	c.buffer.Reset()
	key := c.rules.KeyFromString(&c.buffer, s)
	if c.sensitivity != "case" {
		return key
	}
	key = append(key, 0, 0)
	for _, r := range s {
		if unicode.IsUpper(r) {
			key = append(key, 2)
		} else if unicode.IsLetter(r) {
			key = append(key, 1)
		}
	}
	return key
}
