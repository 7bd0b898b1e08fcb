package main

import (
	"context"
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func (l lines) await(t *testing.T, text string) {
	t.Helper()
	for timeout := time.After(20 * time.Second); ; {
		select {
		case line := <-l:
			if strings.Contains(line, text) {
				return
			}
		case <-timeout:
			t.Fatalf("no line has %q", text)
		}
	}
}

func TestOnePollServesAllWindowsAndOutlivesTheFirst(t *testing.T) {
	const tick = 10 * time.Millisecond
	requests, shown := make(lines, 100), make(lines, 100)
	api := httptest.NewServer(toyAPI(tick, log.New(requests, "", 0)))
	t.Cleanup(api.Close)
	path := filepath.Join(t.TempDir(), "weather.db")
	open := func(out io.Writer, city string) (quit func()) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			if err := window(ctx, path, newPoller(api.URL, tick), []string{city}, out); ctx.Err() == nil {
				t.Error(err)
			}
		}()
		quit = func() { cancel(); <-done }
		t.Cleanup(quit)
		return quit
	}
	quitFirst := open(io.Discard, "Lima")
	requests.await(t, "?city=Lima&since=")
	open(shown, "Oslo")
	requests.await(t, "?city=Lima&city=Oslo&since=")
	quitFirst()
	requests.await(t, "?city=Oslo&since=1")
	shown.await(t, "Oslo: ")
	shown.await(t, "Oslo: ")
}
