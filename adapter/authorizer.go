package adapter

import (
	"slices"
	"strings"

	"github.com/hostd/hostd/internal/sqlite"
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

const reservedNameMessage = "names that start with hostd_ are hostd's own, and can only be read: write to collections with ops"

func reserved(name string) bool { return strings.HasPrefix(strings.ToLower(name), "hostd_") }

// authorize keeps users' statements off hostd's tables and, if they are
// confined, from changing a connection that others' requests will use.
func (u *userSQL) authorize(action sqlite.Action, first, second, database string) sqlite.Verdict {
	a := u.compiling
	if a == nil { // one of hostd's own statements
		return sqlite.Allow
	}
	deny := func(why string) sqlite.Verdict {
		a.denied = why
		return sqlite.Deny
	}
	const confined = "transaction control, ATTACH, TEMP objects and PRAGMAs that change something cannot be used here: a commit is its own transaction"
	switch action {
	case sqlite.Read:
		a.reads = addName(a.reads, first)
	case sqlite.Insert, sqlite.Update, sqlite.Delete:
		if database == "main" && reserved(first) {
			return deny(reservedNameMessage)
		} else if database == "main" && !strings.HasPrefix(first, "sqlite_") {
			a.writes = addName(a.writes, first)
		}
	case sqlite.AlterTable:
		first, database = second, first
		fallthrough
	case sqlite.CreateTable, sqlite.CreateView, sqlite.CreateVTable, sqlite.CreateIndex, sqlite.CreateTrigger,
		sqlite.DropTable, sqlite.DropView, sqlite.DropVTable, sqlite.DropIndex, sqlite.DropTrigger,
		sqlite.CreateTempTable, sqlite.CreateTempView, sqlite.CreateTempIndex, sqlite.CreateTempTrigger:
		switch {
		case database == "temp" && u.confined:
			return deny(confined)
		case database != "main" && database != "temp": // attached, or VACUUM's copy
		case reserved(first) || reserved(second):
			return deny(reservedNameMessage)
		case database == "main":
			a.writes = addName(a.writes, SchemaTable)
		}
	case sqlite.Transaction:
		a.control = first
		fallthrough
	case sqlite.Savepoint, sqlite.Attach, sqlite.Detach:
		if u.confined {
			return deny(confined)
		}
	case sqlite.Pragma:
		a.pragma = strings.ToLower(first)
		switch pragma, value := a.pragma, strings.ToLower(second); {
		case u.confined && !isReadOnlyPragma(pragma, value):
			return deny(confined)
		case value == "":
		case pragma == "busy_timeout": // no context can end SQLite's own wait, so hostd does the waiting
			return sqlite.Ignore
		case database != "" && !strings.EqualFold(database, "main"):
		case pragma == "journal_mode" && value != "wal", pragma == "locking_mode" && value != "normal":
			return deny("the database is shared with other processes, which needs journal_mode WAL and locking_mode NORMAL")
		}
	}
	return sqlite.Allow
}

// isReadOnlyPragma reports whether a pragma changes nothing. Virtual tables and
// pragma_table_info run such pragmas behind the scenes.
func isReadOnlyPragma(pragma, argument string) bool {
	switch pragma {
	case "table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo",
		"foreign_key_list", "foreign_key_check", "integrity_check", "quick_check":
		return true
	case "optimize", "wal_checkpoint", "incremental_vacuum":
		return false
	}
	return argument == ""
}
