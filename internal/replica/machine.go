// Package replica keeps a synced scope in step with its upstream.
//
// Machine makes every decision, with no I/O and no clock. Run carries them out
// one at a time, on one goroutine, so nothing that an earlier connection
// started can land later; the local store checks the role's term in each write.
package replica

import (
	"errors"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// Action is what the machine wants done next. Each names the method that takes its result.
type Action string

// The actions. Any of them may end in Failed instead.
const (
	Connect  Action = "connect"  // Connected
	Fetch    Action = "fetch"    // Fetched: read Limit of the log after the cursor
	Apply    Action = "apply"    // Applied: store the page just fetched
	Snapshot Action = "snapshot" // Loaded
	Verify   Action = "verify"   // Verified: hash the confirmed rows
	Send     Action = "send"     // Sent
	Idle     Action = "idle"     // Woken, Written or Asked
	Rest     Action = "rest"     // Rested, after Backoff
	Stop     Action = "stop"
)

// Limits bound what is in memory at once.
type Limits struct {
	// Page bounds one step of a replay, and one submit.
	Page protocol.Limit
	// Live bounds the backlog that a live scope takes in one step. Past it, the
	// scope is no longer live until it has replayed the log.
	Live protocol.Limit
	// Elastic lets their counts grow with the work that a page causes.
	Elastic bool
}

const (
	firstBackoff = 250 * time.Millisecond
	lastBackoff  = 5 * time.Second
)

// Machine decides what the owner of a scope does next.
type Machine struct {
	limits   Limits
	identity string // empty until the first snapshot
	cursor   protocol.Position
	head     protocol.Head
	state    protocol.SyncState
	err      error
	next     Action

	reached    bool // some connection has succeeded
	failures   int  // since the scope was last in step
	rebased    int  // how many of the outbox's transactions the last page had applied again
	asked      int64
	answered   int64
	connection connectionState
}

// connectionState is what is forgotten with a connection.
type connectionState struct {
	stale    bool  // the head may have moved
	verified bool  // the confirmed rows have been hashed
	fresh    bool  // they came from a snapshot, and have not been hashed since
	unsent   bool  // the outbox may hold something to send
	awaited  int64 // the log holds our last submit up to here
	sentLast bool  // so that sending and fetching take turns
	drained  bool  // a submit has reached the end of the outbox since the last Asked

	fetchedFor int64 // the count of Asked when the head was last read
}

// NewMachine starts from what the local file holds.
func NewMachine(identity string, cursor protocol.Position, limits Limits) *Machine {
	return &Machine{limits: limits, identity: identity, cursor: cursor, state: protocol.SyncConnecting, next: Connect}
}

// Next is the action to take. It stays the same until its result is given.
func (m *Machine) Next() Action { return m.next }

// Progress is what the scope's status shows of the machine.
func (m *Machine) Progress() protocol.SyncProgress {
	progress := protocol.SyncProgress{State: m.state, Head: max(m.head.Seq, m.connection.awaited), Writable: m.head.Writable, Answered: m.answered}
	if m.head.Identity == "" {
		progress.Head = m.cursor.Seq
	}
	progress.Err = protocol.AsError(m.err)
	return progress
}

// Limit is how much a Fetch may read.
func (m *Machine) Limit() protocol.Limit {
	switch {
	case m.identity == "":
		return protocol.Limit{}
	case m.state == protocol.SyncLive:
		return m.stretched(m.limits.Live)
	}
	return m.PageLimit()
}

// PageLimit is how much a Send may submit.
func (m *Machine) PageLimit() protocol.Limit { return m.stretched(m.limits.Page) }

// stretched keeps the cost linear where each page changes a row that has many pending
// writes, which must then all be applied again: a page is no shorter than that work.
func (m *Machine) stretched(limit protocol.Limit) protocol.Limit {
	if m.limits.Elastic {
		limit.Count = max(limit.Count, m.rebased)
	}
	return limit
}

// Rebased says for how many pending transactions that was so, in the page just stored, and whether that has freed blocked ones.
func (m *Machine) Rebased(count int, freed bool) {
	if m.rebased = count; freed {
		m.connection.unsent, m.connection.drained = true, false
	}
}

// Backoff is how long to Rest, given a random number in [0, 1).
func (m *Machine) Backoff(random float64) time.Duration {
	base := min(firstBackoff<<min(m.failures-1, 8), lastBackoff*2/3)
	return base + time.Duration(random*float64(base)/2)
}

// Connected says that the connection is subscribed.
func (m *Machine) Connected() {
	m.reached, m.connection, m.next = true, connectionState{unsent: true}, Fetch
}

// Fetched gives the result of a Fetch.
func (m *Machine) Fetched(page protocol.Page) {
	if m.identity != "" && page.Head.Identity != m.identity {
		m.Failed(protocol.Coded(protocol.Failed, protocol.CodeOtherUpstream,
			"the scope belongs to the upstream %s, and this one is %s: check the address, or unbind the scope to start afresh", m.identity, page.Head.Identity))
		return
	}
	if page.Head.Writable && errors.Is(m.err, errReadOnly) {
		m.err = nil
	}
	wasLive := m.state == protocol.SyncLive
	m.head, m.connection.stale, m.connection.sentLast = page.Head, false, false
	m.connection.fetchedFor = m.asked
	if m.state == protocol.SyncConnecting || m.state == protocol.SyncReconnecting {
		m.state = protocol.SyncSyncing
	}
	end := m.cursor.Seq + int64(len(page.Transactions))
	switch {
	case m.identity == "":
		m.next = Snapshot
	case m.head.Seq < max(m.cursor.Seq, m.connection.awaited): // restored to an earlier point
		m.resync()
	case m.head.Seq == m.cursor.Seq && m.head.Hash != m.cursor.Hash:
		m.resync()
	case m.head.Seq == m.cursor.Seq:
		m.plan()
	case len(page.Transactions) == 0 && wasLive: // perhaps only too large for the live bound
		m.state, m.next = protocol.SyncSyncing, Fetch
	case len(page.Transactions) == 0 || page.Transactions[len(page.Transactions)-1].Seq != end: // compacted, or larger than a page
		m.resync()
	default:
		if wasLive && end < m.head.Seq {
			m.state = protocol.SyncSyncing
		}
		m.next = Apply
	}
}

// Applied says that the page is stored. One that does not add up to its hash is Failed with CodeHash.
func (m *Machine) Applied(cursor protocol.Position) {
	m.cursor = cursor
	m.plan()
}

// Loaded says that a snapshot as of head has been swapped in.
func (m *Machine) Loaded(head protocol.Head) {
	m.identity, m.cursor, m.head = head.Identity, head.Position, head
	m.connection = connectionState{stale: true, fresh: true, unsent: true}
	m.next = Fetch
}

// Verified gives the hash of the confirmed rows as the file holds them.
func (m *Machine) Verified(hash int64) {
	if hash != m.cursor.Hash {
		m.mismatch()
		return
	}
	m.connection.verified, m.connection.fresh = true, false
	m.plan()
}

// Sent says that a submit was answered: last is the highest place in the log
// that it got, and more whether the outbox holds others to send.
func (m *Machine) Sent(last int64, more bool) {
	m.connection.awaited = max(m.connection.awaited, last)
	m.connection.unsent, m.connection.sentLast = more, true
	m.connection.drained = m.connection.drained || !more
	m.plan()
}

// Woken says that the upstream may have changed.
func (m *Machine) Woken() {
	m.connection.stale = true
	m.replan()
}

// Written says that the outbox holds something to send.
func (m *Machine) Written() {
	m.connection.unsent = true
	m.replan()
}

// Asked says that members have asked to sync now, count times in all.
func (m *Machine) Asked(count int64) {
	if count <= m.asked {
		return
	}
	m.asked = count
	m.connection.stale, m.connection.unsent, m.connection.verified, m.connection.drained = true, true, false, false
	if m.next == Rest {
		m.next = Connect
	}
	m.replan()
}

// Rested says that the backoff is over.
func (m *Machine) Rested() { m.next = Connect }

var errReadOnly = &protocol.Error{Kind: protocol.Failed, Code: protocol.CodeReadOnly}

// Failed says that the action did not succeed.
func (m *Machine) Failed(err error) {
	code := protocol.AsError(err).Code
	if code == protocol.CodeHash && m.next == Apply {
		m.mismatch()
		return
	}
	m.err = err
	switch {
	case code == protocol.CodeReadOnly:
		m.head.Writable = false
		m.plan()
	case code == protocol.CodeUnsupported:
		m.state, m.next = protocol.SyncUnsupported, Stop
	case code == protocol.CodeHash, code == protocol.CodeOtherUpstream, code == protocol.CodeAccess && !m.reached:
		m.state, m.next = protocol.SyncFailed, Stop
	default:
		m.failures++
		m.state, m.next, m.connection = protocol.SyncReconnecting, Rest, connectionState{}
	}
}

func (m *Machine) mismatch() {
	if !m.connection.fresh {
		m.resync()
		return
	}
	m.state, m.next = protocol.SyncFailed, Stop
	m.err = protocol.Coded(protocol.Failed, protocol.CodeHash, "the rows do not match the upstream's hash straight after a snapshot")
}

func (m *Machine) resync() { m.state, m.next = protocol.SyncResyncing, Snapshot }

// replan takes news into account, unless an action is under way that must come first.
func (m *Machine) replan() {
	if m.next == Idle || m.next == Send || m.next == Verify {
		m.plan()
	}
}

func (m *Machine) plan() {
	connection := &m.connection
	confirmed := m.cursor.Seq >= connection.awaited
	caughtUp := m.cursor.Seq >= m.head.Seq
	if connection.verified && caughtUp {
		m.state = protocol.SyncLive
		if confirmed && (connection.drained || !m.head.Writable) {
			m.answered, m.failures = m.asked, 0
			if !errors.Is(m.err, errReadOnly) {
				m.err = nil
			}
		}
	}
	canSend := connection.verified && connection.unsent && m.head.Writable && confirmed
	mustFetch := connection.stale || !caughtUp || !confirmed
	switch {
	case !connection.verified && caughtUp && connection.fetchedFor == m.asked:
		m.next = Verify
	case canSend && (!mustFetch || !connection.sentLast):
		m.next = Send
	case mustFetch:
		m.next = Fetch
	default:
		m.next = Idle
	}
}
