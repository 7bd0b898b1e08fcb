package leader

import (
	"slices"
	"sync"

	"github.com/hostd/hostd/ipcbus"
)

// handlers are pointers, so that one of them can be found again and removed.
type handlers = []*func(ipcbus.Message)

// topics are a member's subscriptions, which outlive its routes.
type topics struct {
	mu       sync.Mutex // guards handlers; each list is replaced, never changed, so that it is called without the lock
	handlers map[string]handlers
}

func (t *topics) any() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.handlers) > 0
}

func (t *topics) deliver(message ipcbus.Message) {
	t.mu.Lock()
	all := t.handlers[message.Topic]
	t.mu.Unlock()
	for _, handle := range all {
		(*handle)(message)
	}
}

func (t *topics) resubscribe(node ipcbus.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.handlers {
		if node != nil {
			_ = node.Subscribe(topic) // if the connection is lost, the next one subscribes
		}
	}
}

// edit changes a topic's handlers, and tells node if the topic comes or goes.
func (t *topics) edit(topic string, node ipcbus.Node, change func(handlers) handlers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handlers == nil {
		t.handlers = map[string]handlers{}
	}
	before := t.handlers[topic]
	t.handlers[topic] = change(slices.Clone(before))
	if len(t.handlers[topic]) == 0 {
		delete(t.handlers, topic)
		if node != nil {
			_ = node.Unsubscribe(topic)
		}
	} else if len(before) == 0 && node != nil {
		_ = node.Subscribe(topic)
	}
}
