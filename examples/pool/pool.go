package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/hostd/hostd"
)

type digest struct {
	SHA256 string `json:"sha256"`
}

type pool struct {
	db    *hostd.DB
	files *hostd.Queue[string]
	out   io.Writer
}

func newPool(db *hostd.DB, out io.Writer) *pool {
	return &pool{db, hostd.NewQueue[string](db, "files"), out}
}

// add makes a job of each file. The key keeps out one that is waiting already.
func (p *pool) add(ctx context.Context, names []string) error {
	for _, name := range names {
		path, err := filepath.Abs(name)
		if err != nil {
			return err
		}
		id, err := p.files.Add(ctx, path, hostd.JobKey(path), hostd.JobAttempts(3))
		if err != nil {
			return err
		}
		fmt.Fprintf(p.out, "job %d  %s\n", id, path)
	}
	return nil
}

// work takes jobs until finish closes. If ctx ends, it hands back those that are running.
func (p *pool) work(ctx context.Context, finish <-chan struct{}) error {
	return p.files.Work(ctx, p.handle, hostd.WorkConcurrency(4), hostd.WorkUntil(finish))
}

// handle may run twice for a job, if a worker dies. Its ops commit with the job's completion, so they apply once.
func (p *pool) handle(ctx context.Context, job hostd.Job[string]) ([]hostd.Op, error) {
	fmt.Fprintf(p.out, "job %d  attempt %d  %s\n", job.ID, job.Attempt, job.Value)
	sum, err := hashFile(ctx, job.Value)
	if err != nil {
		return nil, err
	}
	return []hostd.Op{
		hostd.Put("digests", job.Value, digest{sum}),
		hostd.Incr("totals", "hashed", "files", 1),
	}, nil
}

// sums prints the results so far, and the files that were given up on.
func (p *pool) sums(ctx context.Context) error {
	for row, err := range hostd.NewCollection[digest](p.db, "digests").Query(ctx, hostd.Query{}) {
		if err != nil {
			return err
		}
		fmt.Fprintf(p.out, "%s  %s\n", row.Value.SHA256, row.Key)
	}
	for job, err := range p.files.List(ctx, hostd.JobDead, 0) {
		if err != nil {
			return err
		}
		fmt.Fprintf(p.out, "failed: %s\n", job.Error)
	}
	return nil
}
