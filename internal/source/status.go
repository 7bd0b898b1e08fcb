package source

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter"
	"github.com/hostd/hostd/internal/member"
	"github.com/hostd/hostd/internal/source/demand"
	"github.com/hostd/hostd/ipcbus"
)

const (
	// reportTopic, with a collection's name, asks its owner for a report on the topic in the body.
	reportTopic  = "report:"
	reportWait   = time.Second
	reportedMost = 1000
)

// Status describes a collection that has had a source.
type Status struct {
	Collection string
	// Owner is nil when no member runs the source.
	Owner  *member.Role
	Term   int64
	Stored adapter.Sourced
	Report
}

// Report is what only the owner can tell. It crosses the bus as JSON.
type Report struct {
	State, LastError string
	Wanted           int
	Demand           []DemandInfo
}

// DemandInfo converts to hostd.DemandInfo.
type DemandInfo struct {
	Kind    string   `json:"kind"`
	What    string   `json:"what"`
	State   string   `json:"state"`
	Members []string `json:"members"`
	Error   string   `json:"error,omitempty"`
}

// Status describes each collection that has had an owner, given the roles that
// are held. It asks all owners at once, so that silent ones cost one wait.
func (s *Sources) Status(ctx context.Context, roles []member.Role) ([]Status, error) {
	all, err := member.Read(ctx, s.member, func(c *adapter.Conn) (all []Status, err error) {
		prefix := member.StoredRole(member.SourceRole, "")
		terms, err := c.TermsWithPrefix(ctx, prefix)
		for _, term := range terms {
			name := strings.TrimPrefix(term.Role, prefix)
			stored, err := c.Sourced(name)
			if err != nil {
				return nil, err
			}
			all = append(all, Status{Collection: name, Term: term.Number, Stored: stored, Report: Report{State: "unowned"}})
		}
		return all, err
	})
	var asking sync.WaitGroup
	for i := range all {
		status := &all[i]
		if status.Owner = member.FindRole(roles, member.SourceRole, status.Collection); status.Owner != nil {
			status.Term = status.Owner.Term
			asking.Go(func() { status.Report = s.askOwner(ctx, status.Owner) })
		}
	}
	asking.Wait()
	return all, err
}

// askOwner returns the state "unknown" if the owner does not answer.
func (s *Sources) askOwner(ctx context.Context, owner *member.Role) Report {
	ctx, cancel := context.WithTimeout(ctx, reportWait)
	defer cancel()
	unknown := Report{State: "unknown"}
	topic, reports := "reported:"+rand.Text(), make(chan []byte, 1)
	defer s.member.Bus().Subscribe(topic, func(m ipcbus.Message) {
		select {
		case reports <- m.Body:
		default:
		}
	})()
	for ctx.Err() == nil && !owner.Stopped {
		route, err := s.member.Bus().Route(ctx)
		if err != nil || route.Err() != nil {
			break
		}
		_ = route.Send(ipcbus.Message{Topic: reportTopic + owner.Name, To: owner.Member, Body: []byte(topic)})
		select {
		case body := <-reports:
			var report Report
			if json.Unmarshal(body, &report) != nil {
				return unknown
			}
			return report
		case <-time.After(reportWait / 10): // a new owner may not have been listening yet
		case <-ctx.Done():
		}
	}
	return unknown
}

func (o *owner) report(request ipcbus.Message) {
	go func() { // a handler must not wait for the route
		r := Report{State: "starting"}
		var states []demand.State
		o.step(func() {
			if states, r.Wanted = o.table.States(reportedMost); o.ready {
				r.State = "ready"
			} else if o.lastErr != nil {
				r.State, r.LastError = "restarting", o.lastErr.Error()
			}
		})
		for _, s := range states {
			info := DemandInfo{Kind: string(s.Want.Kind), What: describeWant(s.Want), State: string(s.Phase), Members: append([]string{}, s.Members...)}
			if s.Failure != nil {
				info.Error = s.Failure.Message
			}
			r.Demand = append(r.Demand, info)
		}
		slices.SortFunc(r.Demand, func(a, b DemandInfo) int { return strings.Compare(a.Kind+a.What, b.Kind+b.What) })
		body, _ := json.Marshal(r) // only text and numbers
		if route, err := o.member.Bus().Route(o.ctx); err == nil {
			_ = route.Send(ipcbus.Message{Topic: string(request.Body), To: request.From, Body: body})
		}
	}()
}
