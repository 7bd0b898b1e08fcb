package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/adapter/tanstack"
)

// TanStackSummary counts what was copied of one collection: rows, those with
// metadata, items of its own metadata, and the values that JSON has no form for.
type TanStackSummary struct {
	Collection string `json:"collection"`
	Rows       int64  `json:"rows"`
	Replaced   int64  `json:"replaced"`
	RowMeta    int    `json:"rowMeta"`
	Meta       int    `json:"meta"`
	Dates      int    `json:"dates"`
	BigInts    int    `json:"bigints"`
	NonFinite  int    `json:"nonFinite"`
}

// TanStack copies the rows and metadata of the TanStack DB file at path, which is
// only read. With typedKeys, keys keep the prefix that tells text from a number.
func TanStack(ctx context.Context, path string, typedKeys bool, options Options) ([]TanStackSummary, Result, error) {
	file, err := tanstack.Open(ctx, path)
	if err != nil {
		return nil, Result{}, explainTanStack(err)
	}
	defer file.Close()
	load := &loader{options: options}
	summaries, err := tanstackImport{file, typedKeys}.run(ctx, load)
	result, err := load.end(explainTanStack(err))
	return summaries, result, err
}

// explainTanStack makes a fault of the file an error of bad input.
func explainTanStack(err error) error {
	switch {
	case errors.Is(err, tanstack.ErrKeys):
		return &hostd.Error{Kind: "invalid", Message: err.Error() + "; --typed-keys keeps them"}
	case errors.Is(err, tanstack.ErrFormat), errors.Is(err, fs.ErrNotExist):
		return &hostd.Error{Kind: "invalid", Message: err.Error()}
	}
	return err
}

type tanstackImport struct {
	file      *tanstack.File
	typedKeys bool
}

// run reads the file's snapshot twice: to check it, then to commit it.
func (t tanstackImport) run(ctx context.Context, load *loader) ([]TanStackSummary, error) {
	collections, err := t.file.Collections(ctx)
	if err != nil {
		return nil, err
	}
	summaries := make([]TanStackSummary, len(collections))
	for i, c := range collections {
		if summaries[i], err = t.each(ctx, c, func(ops ...hostd.Op) error { return hostd.Validate(ops) }); err != nil {
			return nil, err
		}
		load.total += summaries[i].Rows
		load.options.report(Validated, load.total, 0)
	}
	if load.db, err = load.options.Open(); err != nil {
		return nil, err
	}
	for i, c := range collections {
		before := load.result.Replaced
		if _, err = t.each(ctx, c, func(ops ...hostd.Op) error { return load.add(ctx, 0, ops...) }); err == nil {
			err = load.flush(ctx) // a chunk is of one collection
		}
		if err != nil {
			return nil, err
		}
		summaries[i].Replaced = load.result.Replaced - before
	}
	return summaries, nil
}

// each visits the ops of each row, and then those of the collection's metadata:
// a sync cursor in that must not be committed before the rows it stands for.
func (t tanstackImport) each(ctx context.Context, c tanstack.Collection, visit func(...hostd.Op) error) (TanStackSummary, error) {
	summary := TanStackSummary{Collection: c.Name}
	take := func(row tanstack.Row, ops ...hostd.Op) error {
		summary.Dates += row.Converted.Dates
		summary.BigInts += row.Converted.BigInts
		summary.NonFinite += row.Converted.NonFinite
		err := visit(ops...)
		if errors.Is(err, hostd.ErrInvalid) {
			return fmt.Errorf("collection %q, key %.80q: %w", c.Name, row.Key, err)
		}
		return err
	}
	for row, err := range t.file.Rows(ctx, c, t.typedKeys) {
		if err != nil {
			return summary, err
		}
		ops := []hostd.Op{hostd.Put(c.Name, row.Key, json.RawMessage(row.Value))}
		if summary.Rows++; row.Meta != nil {
			ops = append(ops, hostd.SetRowMeta(c.Name, row.Key, json.RawMessage(row.Meta)))
			summary.RowMeta++
		}
		if err := take(row, ops...); err != nil {
			return summary, err
		}
	}
	for item, err := range t.file.Metadata(ctx, c) {
		if summary.Meta++; err == nil {
			err = take(item, hostd.SetMeta(c.Name, item.Key, json.RawMessage(item.Value)))
		}
		if err != nil {
			return summary, err
		}
	}
	return summary, nil
}
