package demand

import "github.com/hostd/hostd/internal/protocol"

// maxBytes bounds a set, so that it can always be sent whole.
const maxBytes = 32 << 20

// Set is one member's demand on one collection.
type Set struct {
	wants map[string]*leased
	bytes int
	// changed has the ids whose wants differ from those of the last update.
	changed map[string]struct{}
	whole   bool  // the next update must be the whole set
	number  int64 // that of the last update
	asks    int64 // the last Ask given out
	term    int64 // the highest that an owner has spoken in
}

// leased is a want with the leases that keep it in the set.
type leased struct {
	Want
	leases map[*Lease]struct{}
}

func (w Want) size() int {
	const overhead = 64
	return overhead + len(w.ID) + len(w.Spec)
}

// Lease keeps a want in its set until it is released.
type Lease struct {
	id   string
	ask  int64
	hear func(Answer)
	// term and serial are those of the last answer heard.
	term, serial int64
}

// NewSet returns an empty set.
func NewSet() *Set {
	return &Set{wants: map[string]*leased{}, changed: map[string]struct{}{}, whole: true}
}

// Take adds a lease. hear gets, once each and in order, the answers that the
// owner gives after it has learnt of this lease.
func (s *Set) Take(want Want, hear func(Answer)) (*Lease, error) {
	w := s.wants[want.ID]
	if w == nil {
		if s.bytes+want.size() > maxBytes {
			return nil, protocol.Errorf(protocol.Invalid, "this member's demand on the collection is past the limit of 32 MiB: release some leases")
		}
		w = &leased{want, map[*Lease]struct{}{}}
		s.wants[want.ID] = w
		s.bytes += want.size()
	}
	s.asks++
	lease := &Lease{id: want.ID, ask: s.asks, hear: hear}
	w.Ask, w.leases[lease], s.changed[want.ID] = s.asks, struct{}{}, struct{}{}
	return lease, nil
}

// Release removes a lease. Doing so again does nothing.
func (s *Set) Release(lease *Lease) {
	w := s.wants[lease.id]
	if w == nil {
		return
	}
	if delete(w.leases, lease); len(w.leases) == 0 {
		delete(s.wants, lease.id)
		s.bytes -= w.size()
		s.changed[lease.id] = struct{}{}
	}
}

// Clear removes all leases.
func (s *Set) Clear() {
	clear(s.wants)
	s.bytes, s.whole = 0, true
}

// Resend makes the next update the whole set.
func (s *Set) Resend() { s.whole = true }

// Flush returns the update to send, if there is one.
func (s *Set) Flush() (Update, bool) {
	if !s.whole && len(s.changed) == 0 {
		return Update{}, false
	}
	s.number++
	update := Update{Number: s.number, Whole: s.whole}
	if s.whole {
		for _, w := range s.wants {
			update.Add = append(update.Add, w.Want)
		}
	} else {
		for id := range s.changed {
			if w := s.wants[id]; w != nil {
				update.Add = append(update.Add, w.Want)
			} else {
				update.Drop = append(update.Drop, id)
			}
		}
	}
	// A cleared map would keep its size, and each later flush would pay for it.
	s.whole, s.changed = false, map[string]struct{}{}
	return update, true
}

// Hear passes a reply's answers to the leases. That of a former owner does nothing.
func (s *Set) Hear(reply Reply) {
	if reply.Term < s.term {
		return
	}
	s.term, s.whole = reply.Term, s.whole || reply.Resend
	for _, answer := range reply.Answers {
		w := s.wants[answer.ID]
		if w == nil {
			continue
		}
		for lease := range w.leases {
			if answer.Ask >= lease.ask && (reply.Term > lease.term || answer.Serial > lease.serial) {
				lease.term, lease.serial = reply.Term, answer.Serial
				lease.hear(answer)
			}
		}
	}
}
