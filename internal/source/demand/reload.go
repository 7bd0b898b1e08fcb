package demand

import "slices"

// Reload unloads and loads again all subsets and rows but the one with the id
// spared, as the source has emptied its collection.
//
// The source may do that in the very calls that this leads to. So Reloads that
// come before the last has been worked off make one round, in which nothing is
// loaded again more than MaxAttempts times. left counts what was passed over for that.
func (t *Table) Reload(spared string) (left int) {
	sameRound := false
	for _, l := range t.loads {
		sameRound = sameRound || l.reloading
	}
	for id, l := range t.loads {
		if !sameRound {
			l.reloads = 0
		}
		if id == spared || l.want.Kind == Query || l.phase != Loading && l.phase != Loaded {
			continue
		}
		if l.reloads == MaxAttempts {
			left++
			continue
		}
		l.reloading = true
		if l.reloads++; l.phase == Loading { // what it has committed so far is gone
			t.act(l, Cancelling, Cancel)
		} else {
			t.act(l, Unloading, Unload)
		}
	}
	return left
}

// DropOutdated takes out of replies the word that something is loaded, where a
// Reload has come since. Another answer follows once it is loaded again.
func (t *Table) DropOutdated(replies map[string]Reply) {
	for to, reply := range replies {
		reply.Answers = slices.DeleteFunc(reply.Answers, func(a Answer) bool {
			l := t.loads[a.ID]
			return a.Err == nil && l != nil && l.reloading
		})
		replies[to] = reply
	}
}
