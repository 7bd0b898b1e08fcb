package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/hostdtest"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/protocol"
)

// guardedDatabase has a server of its own, as the role that needs a password belongs to the whole server.
func guardedDatabase(t *testing.T) *pgtest.Database {
	db := pgtest.Start(t).Database(t)
	db.Exec(t, "CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'first'")
	return db
}

func TestPasswordsAreFetchedAfresh(t *testing.T) {
	server := guardedDatabase(t)
	change := func(password string) { server.Exec(t, "ALTER ROLE guarded PASSWORD '"+password+"'") }

	t.Run("for each connection", func(t *testing.T) {
		var calls atomic.Int64
		address := server.URLAs("guarded:overridden")
		fetchToken := func(context.Context) (string, error) { // each token ends the one before
			token := fmt.Sprint("token", calls.Add(1))
			return token, server.Try("ALTER ROLE guarded PASSWORD '" + token + "'")
		}
		upstream, err := postgres.New(address, postgres.WithPassword(func(ctx context.Context) (string, error) {
			return fetchToken(ctx)
		}))
		for range 2 {
			must(must(upstream, err).Connect(t.Context(), "s", true)).Close()
		}
		same(t, calls.Load(), 4) // twice the listener and one that works
	})

	t.Run("from the file, for each host", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "pgpass")
		upstream := must(postgres.New(server.URLAs("guarded") + "&passfile=" + path + "&host=" + t.TempDir() + "," + socketDir(server)))
		for _, host := range []string{socketDir(server), "localhost"} {
			password := fmt.Sprint("word", len(host))
			change(password)
			writeFile(t, path, "elsewhere:*:*:*:wrong\n"+host+":5432:*:guarded:"+password+"\n*:*:*:*:wrong\n")
			must(upstream.Connect(t.Context(), "s", true)).Close()
		}
	})

	t.Run("again after a failure, which shows no secret", func(t *testing.T) {
		change("sesame")
		var calls atomic.Int64
		upstream := must(postgres.New(server.URLAs("guarded"), postgres.WithPassword(func(context.Context) (string, error) {
			switch calls.Add(1) {
			case 1, 2: // with a code that would stop the sync, were it the server's
				return "sesame", protocol.Coded(protocol.Failed, protocol.CodeAccess, "sesame has expired")
			case 3:
				return "", nil
			case 5: // the listener is in, and this one would work
				return "", errors.New("the vault is sealed")
			}
			return "sesame", nil
		})))
		if _, err := upstream.Connect(t.Context(), "s", true); err == nil || !strings.Contains(err.Error(), "has expired") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v", err)
		}
		status := must(hostdtest.New(t).Open().SyncOnce(t.Context(), hostd.SyncConfig{Upstream: upstream, Collections: []string{"c"}}))
		same(t, status.Complete && calls.Load() >= 7, true)
	})
}
