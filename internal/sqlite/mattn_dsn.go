package sqlite

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-sqlite3"
)

// DSN is what a connection string of go-sqlite3's asks for.
type DSN struct {
	// Path is the file. For a database in memory it is the name by which pools
	// share it, or "" for a private one.
	Path   string
	Memory bool
	// ReadOnly is mode=ro, MustExist mode=rw, and Immutable immutable=1.
	ReadOnly, MustExist, Immutable bool
	// BusyTimeout is in milliseconds.
	BusyTimeout int64
	// Synchronous and AutoVacuum are values for the pragmas of those names, or "".
	Synchronous, AutoVacuum string
	// Settings are the rest, which the driver applies: see [Options].
	Settings url.Values
}

// DefaultBusyTimeout is the driver's, in milliseconds.
const DefaultBusyTimeout = 5000

// notPassedOn are the settings that have a field in DSN, and those that would
// change how the file is locked or journalled.
var notPassedOn = []string{
	"_busy_timeout", "_timeout", "_synchronous", "_sync", "_auto_vacuum", "_vacuum",
	"_journal_mode", "_journal", "_locking_mode", "_locking", "_txlock", "_stmt_cache_size",
}

// ParseDSN reads a connection string as go-sqlite3 and SQLite do, with their errors.
func ParseDSN(text string) (DSN, error) {
	name, query := text, ""
	if at := strings.IndexByte(text, '?'); at > 0 {
		name, query = text[:at], text[at+1:]
	}
	settings, err := url.ParseQuery(query)
	if err != nil {
		return DSN{}, err
	}
	dsn := DSN{Path: name}
	if uri, isURI := strings.CutPrefix(name, "file:"); isURI {
		err = dsn.readURI(uri, settings)
	} else if name == "" || name == ":memory:" {
		dsn = DSN{Memory: true}
	}
	if err == nil {
		err = dsn.readSettings(settings)
	}
	return dsn, err
}

// readURI takes what SQLite itself reads: sqlite.org/uri.html.
func (d *DSN) readURI(uri string, settings url.Values) (err error) {
	uri, _, _ = strings.Cut(uri, "#")
	if rest, hasHost := strings.CutPrefix(uri, "//"); hasHost {
		host, _, _ := strings.Cut(rest, "/")
		if host != "" && host != "localhost" {
			return fmt.Errorf("invalid uri authority: %s", host)
		}
		uri = rest[len(host):]
	}
	if d.Path, err = url.PathUnescape(uri); err != nil {
		d.Path = uri // a % that escapes nothing stands for itself
	}
	mode, vfs := settings.Get("mode"), settings.Get("vfs")
	if !slices.Contains([]string{"", "ro", "rw", "rwc", "memory"}, mode) {
		return fmt.Errorf("no such access mode: %s", mode)
	}
	d.Memory = d.Path == "" || d.Path == ":memory:" || mode == "memory" || vfs == "memdb"
	if d.Memory {
		if settings.Get("cache") != "shared" && (vfs != "memdb" || !strings.HasPrefix(d.Path, "/")) {
			d.Path = ""
		}
		return nil
	}
	d.ReadOnly, d.MustExist, d.Immutable = mode == "ro", mode == "rw", IsOn(settings.Get("immutable"))
	return nil
}

// readSettings takes what go-sqlite3 reads.
func (d *DSN) readSettings(all url.Values) error {
	// SQLite's own ones for Unix differ only in how they lock.
	if vfs := all.Get("vfs"); vfs != "" && vfs != "memdb" && !strings.HasPrefix(vfs, "unix") {
		return fmt.Errorf("the connection string asks for vfs=%s, but processes can only share a database through SQLite's default one", vfs)
	}
	d.Settings = maps.Clone(all)
	maps.DeleteFunc(d.Settings, func(name string, _ []string) bool { return !strings.HasPrefix(name, "_") })
	trial, err := SQLDriver().Open(":memory:?" + d.Settings.Encode()) // for its verdict on each value
	if err != nil {
		return err
	}
	d.Synchronous = strings.ToUpper(cmp.Or(all.Get("_sync"), all.Get("_synchronous")))
	d.AutoVacuum = cmp.Or(all.Get("_vacuum"), all.Get("_auto_vacuum"))
	d.BusyTimeout, _ = strconv.ParseInt(cmp.Or(all.Get("_timeout"), all.Get("_busy_timeout"), strconv.Itoa(DefaultBusyTimeout)), 10, 64) // the trial took it
	d.Settings.Set("_mutex", cmp.Or(all.Get("_mutex"), "full"))
	for _, name := range notPassedOn {
		d.Settings.Del(name)
	}
	return trial.Close()
}

var dsnShape = regexp.MustCompile(`^file:|^sqlite3?://|\?([^/]*&)?(_[a-z_]+|mode|cache|immutable|nolock|vfs)=`)

// LooksLikeDSN reports whether a path is plainly a connection string.
func LooksLikeDSN(path string) bool { return dsnShape.MatchString(path) }

// OpenBare opens a connection of the driver's own, of which hostd knows nothing.
func OpenBare(dsn string, extensions []string, hook Hook) (driver.Conn, error) {
	return (&sqlite3.SQLiteDriver{Extensions: extensions, ConnectHook: hook}).Open(dsn)
}

// CallHook hands a connection from [OpenBare] to an application's hook.
func CallHook(conn driver.Conn, hook Hook) error {
	bare, ok := conn.(*sqlite3.SQLiteConn)
	if !ok {
		return fmt.Errorf("a %T is not a connection of hostd's or of go-sqlite3's", conn)
	}
	return hook(bare)
}

// Probe returns the driver's error for a file that it cannot read as a database. It creates and changes nothing.
func Probe(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	options := Options{Mode: WithoutWAL}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		options = Options{} // to a reader it is an I/O error, and not a file that cannot be opened
	}
	conn, err := open(path, options)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exec(context.Background(), `SELECT 1 FROM sqlite_schema`, nil)
}
