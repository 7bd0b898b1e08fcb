// Package postgres is hostd's upstream on PostgreSQL 14 or later.
//
// Its tables and functions live in the schema hostd, which the first use
// creates. Rows, log, receipts and the running hash change in one transaction,
// under a lock on the scope's head; LISTEN only wakes. A program that does not
// import this package is built without pgx.
package postgres

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wait"
)

// Upstream is one PostgreSQL database. It connects when a scope first needs it
// and disconnects after the last. Scopes that are given the same Upstream share
// its connections: one that listens, and up to four (or pool_max_conns) that work.
type Upstream struct {
	config  *pgxpool.Config
	silence time.Duration

	mu    sync.Mutex // guards conns, and the sessions of every connGroup
	conns *connGroup
}

// Option configures an Upstream.
type Option func(*Upstream)

// WithSilence sets how long the server may leave a request without a byte of
// answer before the connection counts as lost. The default is 10 seconds.
func WithSilence(limit time.Duration) Option {
	return func(u *Upstream) { u.silence = limit }
}

// New describes the database at address, a URL or keyword list as psql takes
// it. The PG environment variables and ~/.pgpass apply.
func New(address string, options ...Option) (*Upstream, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil || address == "" || misplacedPassword(address) {
		// The parser's error quotes the address, and cannot find the password in a malformed one.
		return nil, protocol.Errorf(protocol.Invalid, "the upstream is not a valid PostgreSQL address: "+
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE, percent-encode special characters, and check its options and the files they name")
	}
	u := &Upstream{config: config, silence: 10 * time.Second}
	for _, option := range options {
		option(u)
	}
	if u.silence <= 0 {
		return nil, protocol.Errorf(protocol.Invalid, "the limit on silence must be above zero, not %v", u.silence)
	}
	if !strings.Contains(address, "pool_max_conns") {
		config.MaxConns = 4
	}
	conn := config.ConnConfig
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "hostd"
	}
	return u, nil
}

// misplacedPassword reports whether an unescaped @, / or ? would turn part of a
// URL's password into its host or database, which errors show.
func misplacedPassword(address string) bool {
	_, rest, isURL := strings.Cut(address, "://")
	at := strings.LastIndex(rest, "@")
	if !isURL || at < 0 {
		return false
	}
	_, options, _ := strings.Cut(rest[:at], "?")
	return strings.ContainsAny(rest[:at], "@/?") && !strings.Contains(options, "=")
}

// String names the database, without any password.
func (u *Upstream) String() string {
	conn := u.config.ConnConfig
	port := strconv.Itoa(int(conn.Port))
	name := url.URL{Scheme: "postgres", User: url.User(conn.User), Path: "/" + conn.Database}
	if strings.HasPrefix(conn.Host, "/") {
		name.RawQuery = fmt.Sprintf("host=%s&port=%s", conn.Host, port)
	} else {
		name.Host = net.JoinHostPort(conn.Host, port)
	}
	return name.String()
}

// GoString keeps the password out of %#v.
func (u *Upstream) GoString() string { return u.String() }

// Connect subscribes to a scope. It is for hostd to call.
func (u *Upstream) Connect(ctx context.Context, scope string, create bool) (protocol.Connection, error) {
	s, err := u.connect(ctx, scope, create)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (u *Upstream) connect(ctx context.Context, scope string, create bool) (*session, error) {
	s := &session{upstream: u, scope: scope, wake: wait.NewSignal()}
	if err := u.join(s); err != nil {
		return nil, err
	}
	err := s.conns.listening(ctx)
	if err == nil {
		s.identity, err = ensureSchema(ctx, s.conns.pool, create)
	}
	if err == nil {
		err = s.revise(ctx)
	}
	if err != nil {
		s.Close()
		return nil, explain(err)
	}
	return s, nil
}
