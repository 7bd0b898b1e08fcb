// Package tanstack reads the SQLite files that TanStack DB's persistence
// adapter writes, and gives their rows and metadata as plain JSON.
//
// It never writes to a file. All that is read from one [File] is of one moment:
// a file that had a journal or WAL beside it is read in one transaction, and any
// other without locks, so that reading fails if it is written meanwhile.
package tanstack

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/hostd/hostd/internal/sqlite"
)

var (
	// ErrFormat marks a file, or a part of one, that TanStack DB did not write.
	ErrFormat = errors.New("not a TanStack DB file")
	// ErrKeys marks keys that would be empty or collide without their prefixes.
	ErrKeys = errors.New("the keys need their type prefixes")
)

// File is a snapshot of a TanStack DB database. It is not safe for concurrent use.
type File struct {
	db *sql.DB
	tx *sql.Tx

	path string
	// atRest is the file as it was opened, if it is read without locks.
	atRest fs.FileInfo
}

// Collection is one of a [File]'s collections.
type Collection struct {
	Name  string
	table string // quoted for SQL
}

// Row is a row, or an item of a collection's metadata under its name.
type Row struct {
	Key   string
	Value []byte // JSON
	Meta  []byte // JSON, or nil
	// Converted counts the values in Value and Meta that JSON has no type for.
	Converted Conversions
}

// Open opens the file read-only. Reading ends when ctx does.
func Open(ctx context.Context, path string) (*File, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory, %w", path, ErrFormat)
	}
	// Even to read a file in WAL mode SQLite creates two more beside it, and leaves
	// them there. A file that nobody is writing can do without, and without locks.
	f := &File{path: path}
	if !exists(path+"-wal") && !exists(path+"-journal") {
		f.atRest = info
	}
	if f.db, err = sqlite.OpenReadOnly(path, f.atRest != nil); err != nil {
		return nil, err
	}
	if f.tx, err = f.db.BeginTx(ctx, nil); err == nil {
		_, err = f.Collections(ctx)
	}
	if err != nil {
		_ = f.Close() // err says more
		if strings.Contains(err.Error(), "no such") || strings.Contains(err.Error(), "not a database") {
			return nil, fmt.Errorf("%s is %w: %w", path, ErrFormat, err)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkAtRest fails if a file that is read without locks has been written meanwhile.
func (f *File) checkAtRest() error {
	if f.atRest == nil {
		return nil
	}
	now, err := os.Stat(f.path)
	if err == nil && (now.Size() != f.atRest.Size() || !now.ModTime().Equal(f.atRest.ModTime())) {
		return fmt.Errorf("%s changed while it was read: try again", f.path)
	}
	return err
}

// Close releases the file.
func (f *File) Close() error {
	if f.tx != nil {
		_ = f.tx.Rollback() // nothing was written
	}
	return f.db.Close()
}

// Collections lists the file's collections by name.
func (f *File) Collections(ctx context.Context) ([]Collection, error) {
	rows, err := f.tx.QueryContext(ctx, "SELECT collection_id, table_name FROM collection_registry ORDER BY 1")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []Collection
	for rows.Next() {
		var c Collection
		if err := rows.Scan(&c.Name, &c.table); err != nil {
			return nil, err
		}
		c.table = `"` + strings.ReplaceAll(c.table, `"`, `""`) + `"`
		all = append(all, c)
	}
	return all, rows.Err()
}

// Rows yields c's rows. TanStack DB tells the text "1" from the number 1 by the
// prefixes s: and n:. With typedKeys these stay; without, they go, and if a key
// would then be empty or collide, the only thing yielded is an [ErrKeys].
func (f *File) Rows(ctx context.Context, c Collection, typedKeys bool) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		key := "key"
		if !typedKeys {
			if err := f.checkKeys(ctx, c); err != nil {
				yield(Row{}, fmt.Errorf("collection %q: %w", c.Name, err))
				return
			}
			key = bareKey
		}
		f.read(ctx, c, "SELECT "+key+", value, metadata FROM "+c.table+" ORDER BY key")(yield)
	}
}

// Metadata yields the items of c's own metadata.
func (f *File) Metadata(ctx context.Context, c Collection) iter.Seq2[Row, error] {
	return f.read(ctx, c, "SELECT key, value, NULL FROM collection_metadata WHERE collection_id = ? ORDER BY key", c.Name)
}

// bareKey cuts bytes, because substr on text stops at a NUL.
const bareKey = "CAST(substr(CAST(key AS BLOB), 3) AS TEXT)"

func (f *File) checkKeys(ctx context.Context, c Collection) error {
	var key string
	err := f.tx.QueryRowContext(ctx, "SELECT key FROM "+c.table+" AS a WHERE key = 's:' OR substr(key, 1, 2) NOT IN ('s:', 'n:')"+
		" OR substr(key, 1, 2) = 'n:' AND EXISTS (SELECT 1 FROM "+c.table+" WHERE key = 's:' || substr(a.key, 3))").Scan(&key)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case key == "s:":
		return fmt.Errorf("%w: one key is empty text", ErrKeys)
	case strings.HasPrefix(key, "n:"):
		return fmt.Errorf("%w: the number %s and the text %[2]q would collide", ErrKeys, key[2:])
	}
	return fmt.Errorf("%w: the key %q has no type prefix", ErrFormat, key)
}

func (f *File) read(ctx context.Context, c Collection, statement string, args ...any) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		fail := func(err error) { yield(Row{}, fmt.Errorf("collection %q: %w", c.Name, err)) }
		rows, err := f.tx.QueryContext(ctx, statement, args...)
		if err != nil {
			fail(err)
			return
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var row Row
			if err := rows.Scan(&row.Key, &row.Value, &row.Meta); err != nil {
				fail(err)
				return
			}
			if row.Value, err = row.Converted.convert(row.Value); err == nil && row.Meta != nil {
				row.Meta, err = row.Converted.convert(row.Meta)
			}
			if err != nil {
				fail(fmt.Errorf("key %q: %w: %w", row.Key, ErrFormat, err))
				return
			}
			if !yield(row, nil) {
				return
			}
		}
		if err := cmp.Or(f.checkAtRest(), rows.Err()); err != nil {
			fail(err)
		}
	}
}
