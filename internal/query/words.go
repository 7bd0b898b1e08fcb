package query

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Indexes store what this file makes of text. A change to it must change textVersion.

// accents are the marks that writers often leave out: those of Latin, Greek and Cyrillic
// letters, and the points of Hebrew and Arabic. In other scripts a mark makes another word.
var accents = &unicode.RangeTable{R16: []unicode.Range16{{Lo: 0x300, Hi: 0x36f, Stride: 1}, {Lo: 0x591, Hi: 0x6ed, Stride: 1}}}

// plainLetters has those whose accent Unicode does not take apart.
var plainLetters = strings.NewReplacer("ø", "o", "ł", "l", "đ", "d", "ħ", "h", "ŧ", "t", "ı", "i", "æ", "ae", "œ", "oe")

// plain returns text without case and accents.
func plain(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(s)
	}
	return norm.NFC.String(plainLetters.Replace(strings.Map(func(r rune) rune {
		if unicode.Is(accents, r) && unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(s)))))
}

// words returns, in order, the runs of letters and digits in text, or in each text of
// an array. Where a script has no spaces, each character counts as a word.
func words(v value) (found []string) {
	if v.kind == kindArray {
		for _, item := range v.elements() {
			if item.kind == kindText {
				found = append(found, words(item)...)
			}
		}
	}
	if v.kind != kindText {
		return found
	}
	unspaced := func(r rune) bool {
		return r >= 0x2e80 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
	}
	for run := range strings.FieldsFuncSeq(plain(v.s), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) }) {
		for run != "" {
			end := strings.IndexFunc(run, unspaced)
			if end < 0 {
				end = len(run)
			} else if end == 0 {
				_, end = utf8.DecodeRuneInString(run)
			}
			found, run = append(found, run[:end]), run[end:]
		}
	}
	return found
}

// matches reports whether subject has all the words of search, the last as a prefix.
func matches(subject, search value) value {
	if subject.kind != kindText && subject.kind != kindArray || search.kind != kindText {
		return boolean(false)
	}
	have, wanted := words(subject), words(search)
	slices.Sort(have)
	for i, word := range wanted {
		at, found := slices.BinarySearch(have, word)
		if !found && (i < len(wanted)-1 || at == len(have) || !strings.HasPrefix(have[at], word)) {
			return boolean(false)
		}
	}
	return boolean(len(wanted) > 0) // so that an empty variable never selects every row
}

// maxSearch bounds the bytes of a search, which is taken apart for each row.
const maxSearch = 1024

// wordBounds picks the word of a search to look up: the longest, as it is likely the rarest.
func wordBounds(search value) (b bounds) {
	wanted, longest := words(search), 0
	for i, word := range wanted {
		if len(word) <= longest {
			continue
		}
		if longest, b = len(word), (bounds{equal: []value{text(word)}}); i == len(wanted)-1 {
			b = prefixBounds(word)
		}
	}
	return b
}
