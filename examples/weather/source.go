package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hostd/hostd"
)

// Weather is a row, under the city's name.
type Weather struct {
	Celsius int `json:"celsius"`
}

// report has the cities that changed after the tick that was asked for.
type report struct {
	Tick   int64              `json:"tick"`
	Cities map[string]Weather `json:"cities"`
}

// poller is an on-demand source: it polls for the cities that are loaded.
type poller struct {
	api      string
	interval time.Duration

	// mu guards cities, and is held from each request to its commit, so that an
	// older answer never overwrites a newer one.
	mu     sync.Mutex
	cities map[string]bool
}

func newPoller(api string, interval time.Duration) *poller {
	return &poller{api: api, interval: interval, cities: map[string]bool{}}
}

func (p *poller) Run(ctx context.Context, feed *hostd.Feed) error {
	feed.Ready()
	for cursor := feed.Cursor(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(p.interval):
		}
		var err error
		if cursor, err = p.poll(ctx, feed, cursor); err != nil {
			return err
		}
	}
}

func (p *poller) poll(ctx context.Context, feed *hostd.Feed, since json.RawMessage) (json.RawMessage, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cities) == 0 {
		return since, nil
	}
	ops, tick, err := p.fetch(ctx, url.Values{"city": slices.Sorted(maps.Keys(p.cities)), "since": {string(since)}})
	if err != nil || len(ops) == 0 {
		return since, err
	}
	return fmt.Append(nil, tick), feed.Commit(ctx, append(ops, feed.SetCursor(tick))...)
}

func (p *poller) Load(ctx context.Context, feed *hostd.Feed, subset hostd.Subset) error {
	if subset.Key == "" {
		return errors.New("the API has no search: ask for one city")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ops, _, err := p.fetch(ctx, url.Values{"city": {subset.Key}})
	if err != nil {
		return err
	}
	p.cities[subset.Key] = true
	return feed.Commit(ctx, ops...)
}

func (p *poller) Unload(_ context.Context, _ *hostd.Feed, subset hostd.Subset) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.cities, subset.Key)
	return nil
}

func (p *poller) fetch(ctx context.Context, params url.Values) (ops []hostd.Op, tick int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.api+"/weather?"+params.Encode(), nil)
	if err != nil {
		return nil, 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, 0, hostd.Retryable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("the API answered %s", response.Status)
	}
	var r report
	if err := json.NewDecoder(response.Body).Decode(&r); err != nil {
		return nil, 0, err
	}
	for city, weather := range r.Cities {
		ops = append(ops, hostd.Put("weather", city, weather))
	}
	return ops, r.Tick, nil
}
