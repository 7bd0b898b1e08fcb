package command

import (
	"path/filepath"
	"testing"
)

func TestAFrozenClientLosesItsSourceAndStandsAgainWhenItRenews(t *testing.T) {
	db := filepath.Join(t.TempDir(), "test.db")
	frozen, heir := launch(t, db, "rpc"), launch(t, db, "rpc")
	frozen.request(1, "source", `{"collection":"items","leaseMs":300}`)
	frozen.skipTo(`"method":"run"`)
	heir.request(1, "source", `{"collection":"items"}`)
	heir.skipTo(`"method":"run"`)
	heir.request(2, "feed", `{"call":1,"cursor":7}`)
	heir.expect(`"result":null`)
	frozen.expect(`"method":"cancel"`)
	frozen.request(2, "feed", `{"call":1,"cursor":1}`)
	frozen.expect(`"code":"fenced"`)
	frozen.request(3, "renew", `{"subscription":1}`)
	frozen.expect(`"result":null`)
	heir.finish()
	frozen.expect(`"method":"run"`, `"cursor":7`)
}

func TestNoCursorPassesOpsThatCouldNotBeRead(t *testing.T) {
	client := launch(t, filepath.Join(t.TempDir(), "test.db"), "rpc")
	client.request(1, "source", `{"collection":"items"}`)
	client.skipTo(`"method":"run"`)
	client.request(2, "feed", `{"call":1,"ops":[{"op":"put","colection":"items"}],"cursor":1}`)
	client.request(3, "feed", `{"call":1,"cursor":2}`)
	client.request(4, "meta", `{"collection":"items"}`)
	client.skipTo(`colection`)
	client.skipTo(`"code":"fenced"`)
	client.skipTo(`"id":4,"result":{}`)
}
