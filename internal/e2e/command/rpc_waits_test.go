package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/rpc/jsonrpc"
)

// pipeline sends requests, each a method and its params, without waiting for the process to read them.
func (r *running) pipeline(id int, requests ...[2]string) {
	var lines strings.Builder
	for i, request := range requests {
		fmt.Fprintf(&lines, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id+i, request[0], request[1])
	}
	go func() { _, _ = r.stdin.Write([]byte(lines.String())) }() // the answers that are missing tell
}

func TestAClientsDemandsNeverKeepOutItsOwnFeed(t *testing.T) {
	t.Parallel()
	client := joined(t, newPath(t))
	client.request(1, "source", `{"collection":"items","onDemand":true}`)
	client.skipTo(`"method":"run"`)
	client.request(2, "settle", `{"call":1}`)
	client.expect(`"id":2,"result":null`)
	const demand, excess = `{"collection":"items","key":"k","timeoutMs":3600000}`, 10
	client.request(3, "demand", demand)
	client.expect(`"method":"load"`, `"call":2`)

	client.pipeline(4, append(slices.Repeat([][2]string{{"demand", demand}}, jsonrpc.MaxWaits-1+excess),
		[2]string{"feed", `{"call":2,"ops":[{"op":"put","collection":"items","key":"k","value":{}}]}`},
		[2]string{"settle", `{"call":2}`})...)
	for range excess {
		client.expect("too many calls are waiting")
	}
	for range jsonrpc.MaxWaits + 2 {
		client.expect(`"result"`)
	}
}

func TestLaterCallsDoNotOvertakeAnyWrite(t *testing.T) {
	t.Parallel()
	for _, write := range [][2]string{{"retry", `{"blocked":true}`}, {"discard", `{"blocked":true}`}, {"source", `{"collection":"items","onDemand":true}`}} {
		t.Run(write[0], func(t *testing.T) {
			t.Parallel()
			path := newPath(t)
			client := joined(t, path, "--timeout", "1s")
			blocker, err := openHere(t, path).SQL().Begin()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = blocker.Rollback() }()
			client.pipeline(1, write, [2]string{"collections", `{}`})
			client.expect(`"id":1,`, `"timeout"`)
			client.expect(`"id":2,"result"`)
		})
	}
}
