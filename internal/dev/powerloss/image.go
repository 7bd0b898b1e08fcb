package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hostd/hostd/internal/system"
)

// image is the contents of a directory, by name.
type image map[string]imageFile

type imageFile struct {
	contents
	id fileID
	// newest marks the file that was changed last.
	newest bool
}

// attributes are a file's extended attributes, in which hostd says which files
// belong together. A real cut leaves inodes and paths as they were, and an image
// has new ones. So the values have placeholders for the directory and each file's key.
type attributes map[string]string

const dirPlaceholder = "{dir}"

func (id fileID) placeholder() string { return fmt.Sprintf("{file:%d}", id) }

// save writes the image into a new directory.
func (m image) save() (dir string, err error) {
	if dir, err = os.MkdirTemp("", "hostd-powerloss-"); err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(dir)
	meanings := []string{dirPlaceholder, resolved}
	for name, f := range m {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(path, f.data, 0o600))
		meanings = append(meanings, f.id.placeholder(), system.StateOf(path).Key())
	}
	for name, f := range m {
		for attribute, value := range f.attributes {
			err = errors.Join(err, system.SetAttribute(filepath.Join(dir, name), attribute, strings.NewReplacer(meanings...).Replace(value), true))
		}
	}
	for name, f := range m {
		if f.newest { // hostd compares the times of the database and its WAL
			err = errors.Join(err, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now()))
		}
	}
	return dir, err
}
