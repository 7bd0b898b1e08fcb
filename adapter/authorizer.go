package adapter

import (
	"cmp"
	"slices"
	"strconv"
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
	// savepointAction is BEGIN, RELEASE or ROLLBACK for one that does that to savepoint.
	savepointAction, savepoint string
	// pragma and pragmaValue are those of the last PRAGMA, in lower case.
	pragma, pragmaValue string
	// dropped and altered are the first table of the main database to which that is done.
	dropped, altered string
	// editsCatalog says that it writes sqlite_schema, as all DDL does.
	editsCatalog bool
	// callsChanges says that it or one of its triggers calls changes().
	callsChanges bool
	// asksSynchronous says that it reads that pragma of the main database.
	asksSynchronous bool
	// ignored says that it was compiled to nothing.
	ignored bool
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

const confinedMessage = "transaction control, ATTACH, TEMP objects and PRAGMAs that change something cannot be used here: a commit is its own transaction"

func (a *access) deny(why string) sqlite.Verdict {
	a.denied = why
	return sqlite.Deny
}

func (a *access) ignore() sqlite.Verdict {
	a.ignored = true
	return sqlite.Ignore
}

// authorize keeps users' statements off hostd's tables and, if they are
// confined, from changing a connection that others' requests will use.
func (u *userSQL) authorize(action sqlite.Action, first, second, database string) sqlite.Verdict {
	a := u.compiling
	if a == nil { // one of hostd's own statements
		return sqlite.Allow
	}
	switch action {
	case sqlite.Read:
		a.reads = addName(a.reads, first)
	case sqlite.Call:
		a.callsChanges = a.callsChanges || second == "changes"
	case sqlite.Insert, sqlite.Update, sqlite.Delete:
		switch {
		case database != "main":
		case reserved(first):
			return a.deny(reservedNameMessage)
		case first == "sqlite_master":
			a.editsCatalog = true
		case !strings.HasPrefix(first, "sqlite_"):
			a.writes = addName(a.writes, first)
		}
	case sqlite.AlterTable:
		if first == "main" {
			a.altered = cmp.Or(a.altered, second)
		}
		return u.authorizeDDL(second, "", first)
	case sqlite.DropTable, sqlite.DropView, sqlite.DropVTable, sqlite.DropIndex, sqlite.DropTrigger:
		if database == "main" && reserved(first) && !u.Confined { // a migrator that drops all it finds
			return a.ignore()
		} else if database == "main" && action == sqlite.DropTable {
			a.dropped = cmp.Or(a.dropped, first)
		}
		return u.authorizeDDL(first, second, database)
	case sqlite.CreateTable, sqlite.CreateView, sqlite.CreateVTable, sqlite.CreateIndex, sqlite.CreateTrigger,
		sqlite.CreateTempTable, sqlite.CreateTempView, sqlite.CreateTempIndex, sqlite.CreateTempTrigger:
		return u.authorizeDDL(first, second, database)
	case sqlite.Transaction, sqlite.Savepoint, sqlite.Attach, sqlite.Detach:
		switch {
		case u.Confined:
			return a.deny(confinedMessage)
		case action == sqlite.Transaction:
			a.control = first
		case action == sqlite.Savepoint:
			a.savepointAction, a.savepoint = first, second
		}
	case sqlite.Pragma:
		return u.authorizePragma(strings.ToLower(first), strings.ToLower(second), database)
	}
	return sqlite.Allow
}

func (u *userSQL) authorizeDDL(name, table, database string) sqlite.Verdict {
	switch a := u.compiling; {
	case database == "temp" && u.Confined:
		return a.deny(confinedMessage)
	case database != "main" && database != "temp": // attached, or VACUUM's copy
	case reserved(name) || reserved(table):
		return a.deny(reservedNameMessage)
	case database == "main":
		a.writes = addName(a.writes, SchemaTable)
	}
	return sqlite.Allow
}

func (u *userSQL) authorizePragma(pragma, value, database string) sqlite.Verdict {
	a := u.compiling
	a.pragma, a.pragmaValue = pragma, value
	switch {
	case u.Confined && !isReadOnlyPragma(pragma, value):
		return a.deny(confinedMessage)
	case value == "":
		a.asksSynchronous = pragma == "synchronous" && (database == "" || strings.EqualFold(database, "main"))
	case pragma == "busy_timeout":
		if u.DSN != nil { // the member's own pool always gives 0
			ms, _ := strconv.ParseInt(value, 10, 32) // what is no number is 0, as in SQLite
			u.busyTimeout = max(ms, 0)
		}
		return a.ignore()
	case database != "" && !strings.EqualFold(database, "main"):
	case u.DSN != nil && (pragma == "journal_mode" || pragma == "locking_mode"):
		return a.ignore()
	case pragma == "journal_mode" && value != "wal", pragma == "locking_mode" && value != "normal":
		return a.deny("the database is shared with other processes, which needs journal_mode WAL and locking_mode NORMAL")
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
