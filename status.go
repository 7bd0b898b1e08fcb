package hostd

import (
	"context"
	"strings"

	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/system"
	"github.com/hostd/hostd/ipcbus"
)

// Mode is how a member's commits reach the file.
type Mode string

const (
	// Leader runs the hub and commits for the others.
	Leader = Mode(leader.Leader)
	// Follower sends its commits to the leader.
	Follower = Mode(leader.Follower)
	// Direct commits for itself: it cannot use the socket, or nobody leads.
	Direct = Mode(leader.Direct)
)

// Status describes a member and its group.
type Status struct {
	Mode Mode `json:"mode"`
	// Reason says why the mode is Direct.
	Reason string `json:"reason,omitempty"`
	// Database is the database's identity.
	Database string `json:"database"`
	Path     string `json:"path"`
	Version  int64  `json:"version"`
	// Leader is nil when there is none.
	Leader *LeaderInfo `json:"leader"`
	// Member is this member's id.
	Member string `json:"member"`
	// Members are those on the bus, the leader first. A direct member sees only itself.
	Members []Member `json:"members"`
	// Roles are those held now, also by direct members, apart from the leadership.
	Roles []RoleInfo `json:"roles"`
	// Sync has an entry for each synced scope.
	Sync []SyncStatus `json:"sync,omitempty"`
	// Sources has an entry for each collection that has had an owner.
	Sources []SourceStatus `json:"sources,omitempty"`
}

// LeaderInfo describes the leader.
type LeaderInfo struct {
	PID     int    `json:"pid"`
	Term    int64  `json:"term"`
	Member  string `json:"member"`
	Stopped bool   `json:"stopped,omitempty"`
}

// Member describes one open DB.
type Member struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	PID  int    `json:"pid"`
	// Roles names the jobs that it runs.
	Roles []string `json:"roles"`
}

// RoleInfo describes a role and its holder.
type RoleInfo struct {
	// Kind is "job" for a role of [DB.Lead], "source" or "sync".
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Term    int64  `json:"term"`
	Member  string `json:"member"`
	PID     int    `json:"pid"`
	Stopped bool   `json:"stopped,omitempty"`
}

// Status waits until the member has joined, and describes its group.
func (db *DB) Status(ctx context.Context) (Status, error) {
	status, err := db.status(ctx)
	if err == nil {
		status.Sources, err = db.sourceStatus(ctx, status.Roles)
	}
	return status, err
}

// status leaves out what only the owners of collections can tell.
func (db *DB) status(ctx context.Context) (Status, error) {
	group, err := db.member.Status(ctx)
	if err != nil {
		return Status{}, protocol.AsError(err)
	}
	status := Status{Mode: Mode(group.Mode), Database: db.Identity(), Path: db.Path(), Member: db.member.ID}
	if group.WhyDirect != nil {
		status.Reason = group.WhyDirect.Error()
	}
	if term := group.Leader; term.Member != "" {
		status.Leader = &LeaderInfo{term.PID, term.Number, term.Member, system.Describe(term.PID).Stopped}
	}
	if status.Roles, err = db.roles(ctx); err != nil {
		return Status{}, err
	}
	status.Members = members(group.Members, status.Roles)
	if status.Sync, err = db.SyncStatus(ctx); err != nil {
		return Status{}, err
	}
	status.Version, err = db.Version(ctx)
	return status, err
}

func (db *DB) roles(ctx context.Context) ([]RoleInfo, error) {
	terms, err := db.member.Holders(ctx)
	roles := []RoleInfo{}
	for _, term := range terms {
		kind, name, _ := strings.Cut(term.Role, ":")
		roles = append(roles, RoleInfo{kind, name, term.Number, term.Member, term.PID, system.Describe(term.PID).Stopped})
	}
	return roles, err
}

func members(nodes []ipcbus.Info, roles []RoleInfo) (all []Member) {
	jobs := map[string][]string{}
	for _, role := range roles {
		if role.Kind+":" == jobRole {
			jobs[role.Member] = append(jobs[role.Member], role.Name)
		}
	}
	for _, node := range nodes {
		all = append(all, Member{node.ID, node.Name, node.PID, append([]string{}, jobs[node.ID]...)})
	}
	return all
}
