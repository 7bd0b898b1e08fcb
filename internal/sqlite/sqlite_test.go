package sqlite_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/sqlite"
	"github.com/hostd/hostd/internal/sqlite/sqlitetest"
)

func TestTheDriverOfThisBuild(t *testing.T) { sqlitetest.Run(t, sqlite.Default()) }

func TestTheZeroDriverOpensNothing(t *testing.T) {
	if _, err := (sqlite.Driver{}).Open(filepath.Join(t.TempDir(), "x.db"), sqlite.Options{Mode: sqlite.Create}); err == nil {
		t.Error("it opened a file")
	}
}

func TestNoOtherPackageImportsTheDriver(t *testing.T) {
	const module = "github.com/hostd/hostd"
	importers, err := exec.Command("go", "list", "-f",
		`{{range .Imports}}{{if eq . "github.com/mattn/go-sqlite3"}}{{$.ImportPath}}{{end}}{{end}}`, module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range strings.FieldsSeq(string(importers)) {
		// The root names the driver in the signature of WithSQLHook.
		if pkg != module && pkg != module+"/internal/sqlite" {
			t.Errorf("%s imports the driver: go through package sqlite", pkg)
		}
	}
}
