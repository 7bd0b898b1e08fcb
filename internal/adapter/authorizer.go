package adapter

import (
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"
)

// SchemaTable stands among the tables written when the schema has changed.
const SchemaTable = "sqlite_schema"

// access is what the authorizer saw a statement do while it was compiled. That
// includes its triggers and cascades, whether or not they come to run.
type access struct {
	reads, writes []string
	// control is BEGIN, COMMIT or ROLLBACK for a statement that does just that.
	control string
	// pragma is the name of the last PRAGMA, in lower case.
	pragma string
	// denied says why the statement was refused.
	denied string
}

func addName(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

const notYours = "names that start with hostd_ are hostd's own, and can only be read: write to collections with ops"

func reserved(name string) bool { return strings.HasPrefix(strings.ToLower(name), "hostd_") }

// authorize keeps users' statements off hostd's tables and, if they are
// confined, from changing a connection that others' requests will use.
func (u *userSQL) authorize(action int, first, second, database string) int {
	a := u.compiling
	if a == nil { // one of hostd's own statements
		return sqlite3.SQLITE_OK
	}
	deny := func(why string) int {
		a.denied = why
		return sqlite3.SQLITE_DENY
	}
	const confined = "transaction control, ATTACH, TEMP objects and PRAGMAs that change something cannot be used here: a commit is its own transaction"
	switch action {
	case sqlite3.SQLITE_READ:
		a.reads = addName(a.reads, first)
	case sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE:
		if database == "main" && reserved(first) {
			return deny(notYours)
		} else if database == "main" && !strings.HasPrefix(first, "sqlite_") {
			a.writes = addName(a.writes, first)
		}
	case sqlite3.SQLITE_ALTER_TABLE:
		first, database = second, first
		fallthrough
	case sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_VIEW, sqlite3.SQLITE_CREATE_VTABLE, sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_CREATE_TRIGGER,
		sqlite3.SQLITE_DROP_TABLE, sqlite3.SQLITE_DROP_VIEW, sqlite3.SQLITE_DROP_VTABLE, sqlite3.SQLITE_DROP_INDEX, sqlite3.SQLITE_DROP_TRIGGER,
		sqlite3.SQLITE_CREATE_TEMP_TABLE, sqlite3.SQLITE_CREATE_TEMP_VIEW, sqlite3.SQLITE_CREATE_TEMP_INDEX, sqlite3.SQLITE_CREATE_TEMP_TRIGGER:
		switch {
		case database == "temp" && u.confined:
			return deny(confined)
		case database != "main" && database != "temp": // attached, or VACUUM's copy
		case reserved(first) || reserved(second):
			return deny(notYours)
		case database == "main":
			a.writes = addName(a.writes, SchemaTable)
		}
	case sqlite3.SQLITE_TRANSACTION:
		a.control = first
		fallthrough
	case sqlite3.SQLITE_SAVEPOINT, sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH:
		if u.confined {
			return deny(confined)
		}
	case sqlite3.SQLITE_PRAGMA:
		a.pragma = strings.ToLower(first)
		switch pragma, value := a.pragma, strings.ToLower(second); {
		case u.confined && !onlyAsks(pragma, value):
			return deny(confined)
		case value == "":
		case pragma == "busy_timeout": // no context can end SQLite's own wait, so hostd does the waiting
			return sqlite3.SQLITE_IGNORE
		case database != "" && !strings.EqualFold(database, "main"):
		case pragma == "journal_mode" && value != "wal", pragma == "locking_mode" && value != "normal":
			return deny("the database is shared with other processes, which needs journal_mode WAL and locking_mode NORMAL")
		}
	}
	return sqlite3.SQLITE_OK
}

// onlyAsks reports whether a pragma changes nothing. Virtual tables and
// pragma_table_info run such pragmas behind the scenes.
func onlyAsks(pragma, argument string) bool {
	switch pragma {
	case "table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo",
		"foreign_key_list", "foreign_key_check", "integrity_check", "quick_check":
		return true
	case "optimize", "wal_checkpoint", "incremental_vacuum":
		return false
	}
	return argument == ""
}
