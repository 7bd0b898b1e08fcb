package outbox

import (
	"encoding/json"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
)

func TestEveryReplayedOpCanBeReplayed(t *testing.T) {
	for kind, treatment := range treatments {
		if treatment != replayed || kind == protocol.OpTruncate || kind == protocol.OpUpdate { // which go up as deletes and patches
			continue
		}
		w := protocol.Write{Kind: kind, Value: json.RawMessage(`{}`), Field: "n", By: json.RawMessage(`1`)}
		if _, err := w.Apply([]byte(`{}`)); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
	}
}
