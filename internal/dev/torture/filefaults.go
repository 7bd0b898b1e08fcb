package main

import (
	"errors"
	"os"
	"path/filepath"
)

// fileFault is something done to a database's files, and what must follow.
type fileFault struct {
	name   string
	inject func(places) error
	// home is where the database is afterwards, or nil if it is gone.
	home func(places) string
	// fragile says that the WAL is parted from the file, so that only a living member can save its commits.
	fragile bool
	// vacates says that another database, or none, is at the old path.
	vacates bool
	// links says that the database also has the name aside, and may be refused while it has.
	links bool
}

// places are the paths that faults use. spare is a closed database.
type places struct{ path, aside, renamed, spare string }

func placesOf(g *group) places {
	dir, name := filepath.Split(g.path)
	return places{g.path, filepath.Join(dir, "aside.db"), filepath.Join(g.root, "renamed", name), filepath.Join(g.root, "spare.db")}
}

func samePath(p places) string { return p.path }

func remove(suffixes ...string) func(places) error {
	return func(p places) (err error) {
		for _, suffix := range suffixes {
			err = errors.Join(err, os.Remove(p.path+suffix))
		}
		return err
	}
}

var fileFaults = []fileFault{
	{
		name: "renamed the directory", home: func(p places) string { return p.renamed },
		inject: func(p places) error { return os.Rename(filepath.Dir(p.path), filepath.Dir(p.renamed)) },
	},
	{
		name: "moved the database away", home: func(p places) string { return p.aside }, fragile: true, vacates: true,
		inject: func(p places) error { return os.Rename(p.path, p.aside) },
	},
	{name: "replaced the database", vacates: true, inject: func(p places) error { return os.Rename(p.spare, p.path) }},
	{name: "deleted the database", vacates: true, inject: remove("")},
	{name: "hard-linked the database", home: samePath, links: true, inject: func(p places) error { return os.Link(p.path, p.aside) }},
	{name: "deleted the -wal", home: samePath, fragile: true, inject: remove("-wal")},
	{name: "deleted the -shm", home: samePath, inject: remove("-shm")},
	{name: "deleted the -wal and the -shm", home: samePath, fragile: true, inject: remove("-wal", "-shm")},
}
