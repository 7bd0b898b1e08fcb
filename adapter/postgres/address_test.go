package postgres_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hostd/hostd/adapter/postgres"
	"github.com/hostd/hostd/internal/dev/pgtest"
	"github.com/hostd/hostd/internal/protocol"
)

func socketDir(db *pgtest.Database) string { return must(pgconn.ParseConfig(db.URL())).Host }

// tryAddress checks that an address connects if want is "", and otherwise fails with those words.
func tryAddress(t *testing.T, address, want string) {
	t.Helper()
	upstream, err := postgres.New(address)
	if err == nil {
		var session protocol.Connection
		if session, err = upstream.Connect(t.Context(), "s", true); err == nil {
			session.Close()
		}
	}
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", address, err, want)
	}
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOptionsOfPsqlTakeEffectOnARealServer(t *testing.T) {
	db := pgtest.Parallel(t)
	owner := must(user.Current()).Username
	if os.Geteuid() == 0 {
		owner = "nobody"
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0")) // it takes connections, and never answers
	defer listener.Close()
	for options, want := range map[string]string{
		"keepalives=1&keepalives_idle=5&keepalives_interval=5&keepalives_count=2&tcp_user_timeout=900&connect_timeout=-1": "",
		"gssencmode=prefer&gsslib=gssapi&gssdelegation=0&krbsrvname=x&sslcompression=1&replication=OFF&requiressl=0":      "",
		"client_encoding=auto&search_path=public&statement_timeout=9s&tcp_user_timeout=9s&pool_max_conns=2":               "",
		"load_balance_hosts=random&host=" + t.TempDir() + "," + socketDir(db):                                             "",
		fmt.Sprintf("connect_timeout=1&host=127.0.0.1&port=%d", listener.Addr().(*net.TCPAddr).Port):                      "timeout",

		"requirepeer=" + owner:            "",
		"requirepeer=somebody":            "requirepeer",
		"require_auth=none":               "",
		"require_auth=scram-sha-256":      "require_auth",
		"channel_binding=require":         "channel binding",
		"target_session_attrs=read-write": "",
		"target_session_attrs=read-only":  "not read only",
		"no_such_setting=1":               `refused an option in the address`,
		"statement_timeout=soon":          `refused an option in the address`,
		"shared_buffers=1GB":              `refused an option in the address`,
	} {
		tryAddress(t, db.URL()+"&"+options, want)
	}
	connect(t, db.URL()+"&fallback_application_name=spare")
	connect(t, db.URL()+"&fallback_application_name=spare&application_name=chosen")
	same(t, db.Strings(t, "SELECT count(*)::text FROM pg_stat_activity WHERE application_name IN ('spare', 'chosen') GROUP BY application_name")[1], "2")
}

// authority signs a certificate for the name db.test, and lists of revoked ones.
type authority struct {
	key    *ecdsa.PrivateKey
	root   *x509.Certificate
	server tls.Certificate
}

const serverSerial = 2

func newAuthority() *authority {
	a := &authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	until := time.Now().Add(time.Hour)
	root := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "root"}, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	a.root = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key))))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	server := &x509.Certificate{SerialNumber: big.NewInt(serverSerial), DNSNames: []string{"db.test"}, NotAfter: until}
	a.server = tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, server, a.root, key.Public(), a.key))}, PrivateKey: key}
	return a
}

func (a *authority) revoking(serial int64, validFor time.Duration) string {
	now := time.Now()
	list := &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: now.Add(-time.Hour), NextUpdate: now.Add(validFor),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(serial), RevocationTime: now}},
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: must(x509.CreateRevocationList(rand.Reader, list, a.root, a.key))}))
}

// serveTLS puts TLS on a loopback port in front of the server, which has only a Unix socket.
func serveTLS(t *testing.T, db *pgtest.Database, config *tls.Config) (port int) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	carry := func(client net.Conn) {
		defer client.Close()
		defer context.AfterFunc(t.Context(), func() { _ = client.Close() })()
		_, _ = io.ReadFull(client, make([]byte, 8)) // the request for TLS; a failure shows in the handshake
		_, _ = client.Write([]byte("S"))
		secure := tls.Server(client, config)
		if secure.Handshake() != nil {
			return
		}
		server := must(net.Dial("unix", filepath.Join(socketDir(db), ".s.PGSQL.5432")))
		defer server.Close()
		running.Go(func() { _, _ = io.Copy(secure, server) })
		_, _ = io.Copy(server, secure)
	}
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { carry(client) })
		}
	})
	return listener.Addr().(*net.TCPAddr).Port
}

func TestTLSOptionsAreEnforced(t *testing.T) {
	db, dir, ca := pgtest.Parallel(t), t.TempDir(), newAuthority()
	file := func(name, text string) string { return writeFile(t, filepath.Join(dir, name), text) }
	root := file("root.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Raw})))
	clean, revoked := file("clean", ca.revoking(9, time.Hour)), file("0123abcd.r0", ca.revoking(serverSerial, time.Hour))
	stale, foreign := file("stale", ca.revoking(9, -time.Minute)), file("foreign", newAuthority().revoking(9, time.Hour))
	usual := serveTLS(t, db, &tls.Config{Certificates: []tls.Certificate{ca.server}, MaxVersion: tls.VersionTLS12})
	nameless := serveTLS(t, db, &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName != "" {
			return nil, os.ErrInvalid
		}
		return &ca.server, nil
	}})
	hidden := fmt.Sprint("sslsni=0 port=", nameless)
	for options, want := range map[string]string{
		"":                "",
		"host=other.test": "not other.test",
		"host=other.test,db.test hostaddr=127.0.0.1,127.0.0.1": "",
		"host='' sslmode=verify-ca":                            "",
		"ssl_min_protocol_version=TLSv1.3":                     "protocol version",
		"sslcrl=" + clean:                                      "",
		"sslcrl=" + revoked:                                    "is revoked",
		"requiressl=1 sslcrl=" + revoked:                       "is revoked",
		"sslcrldir=" + dir:                                     "is revoked",
		"sslcrl=" + stale:                                      "no current revocation list",
		"sslcrl=" + foreign:                                    "no current revocation list",
		fmt.Sprint("port=", nameless):                          "tls",
		hidden:                                                 "",
		hidden + " host=other.test":                            "not other.test",
		hidden + " sslrootcert=system":                         "unknown authority",
		hidden + " ssl_max_protocol_version=TLSv1.2":           "protocol version",
	} {
		tryAddress(t, fmt.Sprintf("host=db.test hostaddr=127.0.0.1 port=%d user=postgres dbname=%s sslmode=verify-full sslrootcert=%s %s", usual, db.Name, root, options), want)
	}
}
