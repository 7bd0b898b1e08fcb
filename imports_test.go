package hostd_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestImportsPointOneWay(t *testing.T) {
	const module = "github.com/hostd/hostd"
	listed := must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output())(t)
	deps := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(listed), module, ".")) {
		names := strings.Fields(line)
		deps[names[0]] = names[1:]
	}
	forbid := func(pkg string, others ...string) {
		t.Helper()
		if len(deps[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, other := range others {
			if slices.Contains(deps[pkg], other) {
				t.Errorf("%s links %s", pkg, other)
			}
		}
	}
	layers := []string{".", "./leader", "./internal/writer", "./internal/adapter", "./internal/protocol", "./internal/query"}
	for i, layer := range layers {
		forbid(layer, layers[:i]...)
	}
	forbid("./lockmgr", append(layers, "./ipcbus")...)
	forbid("./ipcbus", append(layers, "./lockmgr")...)
	// What a program that only opens a database does without.
	forbid(".", "github.com/jackc/pgx/v5", "github.com/jackc/pgx/v5/pgconn", "github.com/spf13/cobra", "./adapter/postgres", "./adapter/tanstack", "testing")
}
