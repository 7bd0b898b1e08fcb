package undo

import (
	"fmt"
	"strings"

	"github.com/hostd/hostd/adapter/model"
)

// maxNamed bounds the rows, and the fields of each, that a message names.
const maxNamed = 20

// DescribeAll puts a result's conflicts in words.
func DescribeAll(result model.UndoResult) string {
	var named []string
	for _, c := range result.Conflicts[:min(len(result.Conflicts), maxNamed)] {
		named = append(named, Describe(c))
	}
	if more := len(result.Conflicts) + result.MoreConflicts - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(named, "; ")
}

// Describe puts a conflict in words.
func Describe(c model.UndoConflict) string {
	var parts []string
	for _, name := range c.Fields[:min(len(c.Fields), maxNamed)] {
		parts = append(parts, fmt.Sprintf("%.100q", name))
	}
	if more := len(c.Fields) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("%d more fields", more))
	}
	if c.Meta {
		parts = append(parts, "its metadata")
	}
	text := fmt.Sprintf("since version %d, row %q in %q was %s", c.Version, c.Key, c.Collection, c.Row)
	switch {
	case c.Row == Expired:
		return fmt.Sprintf("row %q in %q, which version %d deleted, would have expired by now", c.Key, c.Collection, c.Version)
	case c.Row == Duplicate:
		return fmt.Sprintf("a unique index refuses row %q in %q as it was before version %d", c.Key, c.Collection, c.Version)
	case c.Row == Changed:
		return text + " in " + strings.Join(parts, ", ")
	case c.Row == Created:
		return text + " again"
	case parts != nil:
		return text + ", and with it " + strings.Join(parts, ", ")
	}
	return text
}
