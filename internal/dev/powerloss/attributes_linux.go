package main

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hostd/hostd/internal/system"
)

func setsAttribute(c call) bool {
	return c.number == unix.SYS_SETXATTR || c.number == unix.SYS_LSETXATTR || c.number == unix.SYS_FSETXATTR
}

// listAttributes records how the attributes of the files have changed.
func (r *recorder) listAttributes() error {
	placeholders := map[string]string{}
	for name, id := range r.names {
		placeholders[system.StateOf(filepath.Join(r.plan.Dir, name)).Key()] = id.placeholder()
	}
	for _, name := range slices.Sorted(maps.Keys(r.names)) {
		now, err := readAttributes(filepath.Join(r.plan.Dir, name))
		if err != nil {
			return err
		}
		id := r.names[name]
		if maps.Equal(now, r.attributes[id]) {
			continue
		}
		r.attributes[id] = now
		e := event{kind: labelled, file: id, part: partOf(name), attributes: attributes{}}
		for attribute, value := range now {
			words := strings.Split(strings.ReplaceAll(value, r.plan.Dir, dirPlaceholder), " ")
			for i, word := range words {
				if placeholder, isKey := placeholders[word]; isKey {
					words[i] = placeholder
				}
			}
			e.attributes[attribute] = strings.Join(words, " ")
		}
		r.events = append(r.events, e)
	}
	return nil
}

func readAttributes(path string) (attributes, error) {
	list := make([]byte, 4096)
	n, err := unix.Listxattr(path, list)
	if err != nil {
		return nil, err
	}
	found := attributes{}
	for name := range strings.SplitSeq(string(list[:n]), "\x00") {
		if name, ours := strings.CutPrefix(name, "user."); ours {
			found[name] = system.Attribute(path, name)
		}
	}
	return found, nil
}
