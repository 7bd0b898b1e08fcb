package rpc_test

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/rpc"
)

func open(t *testing.T) *hostd.DB {
	t.Helper()
	db, err := hostd.Open(t.Context(), filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestServeAnswersInTheClientsOrderBeforeItReturns(t *testing.T) {
	in := strings.NewReader(`{"jsonrpc":"2.0","method":"commit","params":{"ops":[{"op":"put","collection":"c","key":"k","value":{}}]}}
{"jsonrpc":"2.0","id":1,"method":"count","params":{"collection":"c"}}`)
	var out bytes.Buffer
	err := rpc.Serve(t.Context(), open(t), in, &out, rpc.Options{})
	if want := `{"jsonrpc":"2.0","id":1,"result":1}` + "\n"; err != nil || out.String() != want {
		t.Errorf("got %q and %v, want %q", &out, err, want)
	}
}

func TestServeGivesUpALongWaitOnceTheClientHasHungUp(t *testing.T) {
	in := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"wait","params":{"collection":"never","timeoutMs":3600000}}`)
	err := rpc.Serve(t.Context(), open(t), in, io.Discard, rpc.Options{AwaitHangUp: func() error { return io.ErrClosedPipe }})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
