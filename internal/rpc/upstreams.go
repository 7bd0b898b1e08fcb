package rpc

import (
	"cmp"
	"sync"
	"time"

	"github.com/hostd/hostd/adapter/postgres"
)

// upstreams lets the scopes that have one address share its connections. It
// keeps an address, which may hold a password, only while that is in use.
type upstreams struct {
	// fallback is [Options.Upstream].
	fallback string

	mu    sync.Mutex // guards inUse, and the users of each entry
	inUse map[upstreamKey]*sharedUpstream
}

// upstreamKey is all that an upstream is made from. A silence of zero is the default.
type upstreamKey struct {
	address string
	silence time.Duration
}

type sharedUpstream struct {
	upstream *postgres.Upstream
	users    int
}

// acquire returns the upstream at an address, and a function to call once when done with it.
func (all *upstreams) acquire(address string, silence time.Duration) (_ *postgres.Upstream, release func(), _ error) {
	key := upstreamKey{cmp.Or(address, all.fallback), silence}
	if key.address == "" {
		return nil, nil, invalid("sync needs upstream, such as postgres://USER@HOST/DATABASE, or $HOSTD_UPSTREAM")
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	shared := all.inUse[key]
	if shared == nil {
		var options []postgres.Option
		if silence != 0 {
			options = append(options, postgres.WithSilence(silence))
		}
		upstream, err := postgres.New(key.address, options...)
		if err != nil {
			return nil, nil, err
		}
		if all.inUse == nil {
			all.inUse = map[upstreamKey]*sharedUpstream{}
		}
		shared = &sharedUpstream{upstream: upstream}
		all.inUse[key] = shared
	}
	shared.users++
	return shared.upstream, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(all.inUse, key)
		}
	}, nil
}
