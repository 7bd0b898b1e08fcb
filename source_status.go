package hostd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/demand"
	"github.com/hostd/hostd/ipcbus"
)

const (
	// reportTopic, with a collection's name, asks its owner for a report on the topic in the body.
	reportTopic  = "report:"
	reportWait   = time.Second
	reportedMost = 1000
)

// SourceStatus describes a collection that has had a source.
type SourceStatus struct {
	Collection string `json:"collection"`
	// Owner is nil when no member runs the source.
	Owner *RoleInfo `json:"owner"`
	Term  int64     `json:"term"`
	// Schema is the stored schema version, and Epoch counts truncates and resets.
	Schema   int64 `json:"schema"`
	Epoch    int64 `json:"epoch"`
	OnDemand bool  `json:"onDemand"`
	// State is "starting", "ready", "restarting", "unowned", or "unknown" if the
	// owner cannot be asked. The fields below come from the owner.
	State string `json:"state"`
	// LastError is why the source is restarting.
	LastError string `json:"lastError,omitempty"`
	// Wanted counts the distinct subsets, rows and remote queries; Demand lists up to 1,000.
	Wanted int          `json:"wanted"`
	Demand []DemandInfo `json:"demand"`
}

// DemandInfo describes one thing that members want from a source.
type DemandInfo struct {
	// Kind is "subset", "row" or "query", and What describes it for people.
	Kind string `json:"kind"`
	What string `json:"what"`
	// State is "waiting", "loading", "loaded", "cancelling", "unloading", "retrying" or "failed".
	State string `json:"state"`
	// Members are the ids of those that want it.
	Members []string `json:"members"`
	// Error is why the last attempt failed.
	Error string `json:"error,omitempty"`
}

// ownerReport is the owner's part of a SourceStatus.
type ownerReport struct {
	State, LastError string
	Wanted           int
	Demand           []DemandInfo
}

func (db *DB) sourceStatus(ctx context.Context, roles []RoleInfo) ([]SourceStatus, error) {
	all, err := read(ctx, db, func(c *adapter.Conn) (all []SourceStatus, err error) {
		terms, err := c.Terms(ctx)
		for _, term := range terms {
			if name, ok := strings.CutPrefix(term.Role, sourceRole); ok {
				stored, err := c.Sourced(name)
				if err != nil {
					return nil, err
				}
				all = append(all, SourceStatus{
					Collection: name, Term: term.Number, Schema: stored.Schema, Epoch: stored.Epoch, OnDemand: stored.OnDemand,
					State: "unowned", Demand: []DemandInfo{},
				})
			}
		}
		return all, err
	})
	var asking sync.WaitGroup
	for i := range all {
		s := &all[i]
		if at := slices.IndexFunc(roles, func(r RoleInfo) bool { return r.Kind+":" == sourceRole && r.Name == s.Collection }); at >= 0 {
			s.Owner, s.Term, s.State = new(roles[at]), roles[at].Term, "unknown"
			if !s.Owner.Stopped {
				asking.Go(func() { db.askOwner(ctx, s) })
			}
		}
	}
	asking.Wait()
	return all, err
}

func (db *DB) askOwner(ctx context.Context, s *SourceStatus) {
	ctx, cancel := context.WithTimeout(ctx, reportWait)
	defer cancel()
	topic, reports := "reported:"+rand.Text(), make(chan []byte, 1)
	defer db.member.Subscribe(topic, func(m ipcbus.Message) {
		select {
		case reports <- m.Body:
		default:
		}
	})()
	for ctx.Err() == nil {
		link, err := db.member.Link(ctx)
		if err != nil || link.Err() != nil {
			return
		}
		_ = link.Send(ipcbus.Message{Topic: reportTopic + s.Collection, To: s.Owner.Member, Body: []byte(topic)})
		select {
		case body := <-reports:
			var r ownerReport
			if json.Unmarshal(body, &r) == nil {
				s.State, s.LastError, s.Wanted, s.Demand = r.State, r.LastError, r.Wanted, append(s.Demand, r.Demand...)
			}
			return
		case <-time.After(reportWait / 10): // a new owner may not have been listening yet
		case <-ctx.Done():
		}
	}
}

func (o *owner) report(request ipcbus.Message) {
	go func() { // a handler must not wait for the link
		r := ownerReport{State: "starting"}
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
		if link, err := o.db.member.Link(o.ctx); err == nil {
			_ = link.Send(ipcbus.Message{Topic: string(request.Body), To: request.From, Body: body})
		}
	}()
}
