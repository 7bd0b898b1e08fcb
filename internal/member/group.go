package member

import (
	"context"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/ipcbus"
	"github.com/hostd/hostd/leader"
)

// Bus is how a member talks with the others. Its methods are documented on [leader.Router].
type Bus interface {
	Subscribe(topic string, handle func(ipcbus.Message)) (unsubscribe func())
	Hint(topic string)
	Route(ctx context.Context) (*leader.Route, error)
	BusRoute(ctx context.Context) (*leader.Route, error)
	ExplainWait(err error) *protocol.Error
}

// Bus returns the member's.
func (m *Member) Bus() Bus { return m.router }

// RetireRoles clears finished roles away, as [leader.Roles.Retire] does.
func (m *Member) RetireRoles(ctx context.Context) (held int) { return m.roles.Retire(ctx) }

// RejoinWait is how long after a failover a member whose process lives counts as present.
const RejoinWait = 2 * time.Second

// Group is who a member shares the database with.
type Group struct {
	Mode leader.Mode
	// Reason says why the mode is direct.
	Reason string
	// Leader is nil when there is none.
	Leader *Leader
	// Peers are those on the bus, the leader first. A direct member sees only itself.
	Peers []Peer
	Roles []Role
}

// Leader converts to hostd.LeaderInfo.
type Leader struct {
	PID     int
	Term    int64
	Member  string
	Stopped bool
}

// Peer converts to hostd.Member.
type Peer struct {
	ID   string
	Name string
	PID  int
	// Roles names its jobs, and is never nil.
	Roles []string
}

// Group waits until the member has joined, and describes its group.
func (m *Member) Group(ctx context.Context) (Group, error) {
	status, err := m.router.Status(ctx)
	if err != nil {
		return Group{}, protocol.AsError(err)
	}
	group := Group{Mode: status.Mode}
	if status.WhyDirect != nil {
		group.Reason = status.WhyDirect.Error()
	}
	if term := status.Leader; term.Member != "" {
		group.Leader = &Leader{term.PID, term.Number, term.Member, system.Describe(term.PID).Stopped}
	}
	if group.Roles, err = m.Roles(ctx); err != nil {
		return Group{}, err
	}
	jobs := map[string][]string{}
	for _, role := range group.Roles {
		if role.Kind == JobRole {
			jobs[role.Member] = append(jobs[role.Member], role.Name)
		}
	}
	for _, node := range status.Members {
		group.Peers = append(group.Peers, Peer{node.ID, node.Name, node.PID, append([]string{}, jobs[node.ID]...)})
	}
	return group, nil
}
