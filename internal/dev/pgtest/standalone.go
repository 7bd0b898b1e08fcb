package pgtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Standalone is a server for a program that is no test, such as a benchmark.
type Standalone struct{ server *Server }

// NeedServer skips or fails a test of such a program, as Start does, if PostgreSQL is not installed.
func NeedServer(t testing.TB) {
	t.Helper()
	_, err := findBinaries()
	require(t, err)
}

// StartStandalone starts a server with further lines of postgresql.conf. The caller must Remove it.
func StartStandalone(settings ...string) (*Standalone, error) {
	server, err := start()
	if err != nil {
		return nil, err
	}
	server.halt() // some settings are read only at the start
	// initdb has made the file, so it keeps the server's user as its owner.
	err = os.WriteFile(filepath.Join(server.dir, "data", "postgresql.auto.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600)
	if err == nil {
		err = server.boot()
	}
	if err != nil {
		server.remove()
		return nil, err
	}
	return &Standalone{server}, nil
}

// URL is the superuser's address for a database. The database postgres exists from the start.
func (s *Standalone) URL(database string) string {
	return s.server.url(s.server.dir, "postgres", database)
}

// Halt stops the server abruptly.
func (s *Standalone) Halt() { s.server.halt() }

// Boot starts a halted server, and returns once it has recovered and takes connections.
func (s *Standalone) Boot() error { return s.server.boot() }

// Remove stops the server, and deletes its data.
func (s *Standalone) Remove() { s.server.remove() }
