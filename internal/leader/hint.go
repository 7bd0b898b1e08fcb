package leader

import "github.com/hostd/hostd/ipcbus"

// Hint broadcasts an empty message if the member is on the bus just now. It
// never waits to join, so those who listen must also poll.
func (m *Member) Hint(topic string) {
	m.mu.Lock()
	node := m.route.node()
	m.mu.Unlock()
	if node != nil {
		_ = node.Send(ipcbus.Message{Topic: topic})
	}
}

// Stance is how far the member takes part.
func (m *Member) Stance() Stance { return m.config.Stance }
