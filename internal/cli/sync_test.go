package cli

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hostd/hostd/internal/dev/pgtest"
)

func TestSyncScripts(t *testing.T) {
	server := pgtest.Start(t)
	server.Database(t).Exec(t, "CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'sesame'")
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/sync",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			db := server.Database(t)
			env.Setenv("URL", db.URLAs("guarded:sesame"))
			env.Setenv("WRONG_URL", db.URLAs("guarded:barley"))
			return nil
		},
	})
}
