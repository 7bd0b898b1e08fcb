package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hostd/hostd"
	"github.com/hostd/hostd/internal/importer"
	"github.com/hostd/hostd/internal/protocol"
)

// importSummary is what an import prints for programs.
type importSummary struct {
	Collection    string `json:"collection"`
	Rows          int64  `json:"rows"`
	Replaced      int64  `json:"replaced"`
	KeyField      string `json:"keyField,omitempty"`
	GeneratedKeys int    `json:"generatedKeys"`
}

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import COLLECTION [FILE]", Short: "Put JSON objects from a file or a pipe",
		Long: `Put JSON Lines, a JSON array of objects, or objects one after another into a collection.
A row's key comes from --key, else from its id field, else is generated.

All the input is checked before any is written. It then commits in chunks, so that other
writers keep going.`,
		Example: "  hostd import cities cities.json\n  go list -json std | hostd import pkgs --key ImportPath\n  tail -f events.jsonl | hostd import events --stream",
		Args:    cobra.RangeArgs(1, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveDefault // a file
			}
			return a.completeCollection(cmd, args, prefix)
		},
	}
	keyField := cmd.Flags().String("key", "", "take each row's key from this `field`")
	stream := cmd.Flags().Bool("stream", false, "commit records as they arrive, without checking the rest first")
	ifSchema := addSchemaFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keyField == "" && cmd.Flags().Changed("key") {
			return invalid("--key is empty")
		}
		if err := protocol.CheckCollection(args[0]); err != nil {
			return err
		}
		input, err := openImport(append(args, "-")[1])
		if err != nil {
			return err
		}
		reader, run := importer.NewReader(input, *keyField), a.importChecked
		if *stream {
			run = a.importStream
		}
		load := a.newLoader()
		load.options = ifSchema()
		defer load.progress.clear()
		if err := run(cmd, load, args[0], reader); err != nil {
			return err
		}
		load.progress.clear()
		return a.showImport(args[0], load, reader.Keys)
	}
	return cmd
}

// openImport leaves the file to the end of the process, since a read of it may still be under way.
func openImport(name string) (io.Reader, error) {
	if name == "-" {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			fmt.Fprintln(os.Stderr, "reading JSON objects from the terminal; Ctrl-D ends")
		}
		return os.Stdin, nil
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, invalid("%s is a directory", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return file, nil
}

func (a *app) importChecked(cmd *cobra.Command, load *loader, collection string, reader *importer.Reader) error {
	spool, err := uninterruptible(cmd.Context(), func() (*importer.Spool, error) {
		return importer.NewSpool(reader, func(n int) { load.progress.show("checked", int64(n), 0) })
	})
	if err != nil {
		return load.stopped(err)
	}
	defer spool.Close()
	if load.db, err = a.open(cmd, hostd.OneShot()); err != nil {
		return err
	}
	load.total, load.keysAreNew = int64(reader.Keys.FromField+reader.Keys.Generated), reader.Keys.FromField == 0
	for err == nil {
		var record importer.Record
		if record, err = spool.Next(); err == nil {
			err = load.add(cmd.Context(), record.Line, hostd.Put(collection, record.Key, rawValue(record.Value)))
		}
	}
	if errors.Is(err, io.EOF) {
		err = load.flush(cmd.Context())
	}
	return load.stopped(err)
}

// uninterruptible returns when ctx ends, although a read from a pipe goes on.
func uninterruptible[T any](ctx context.Context, read func() (T, error)) (zero T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// importStream commits whatever has arrived, so a fast producer gets full chunks
// and a slow one waits for nothing.
func (a *app) importStream(cmd *cobra.Command, load *loader, collection string, reader *importer.Reader) (err error) {
	ctx := cmd.Context()
	if load.db, err = a.open(cmd); err != nil {
		return err
	}
	arrivals := importer.ReadAhead(ctx, reader, chunkRows, chunkBytes)
	for err == nil {
		var batch []importer.Record
		batch, err = arrivals.Take(ctx)
		for _, record := range batch {
			if err := load.add(ctx, record.Line, hostd.Put(collection, record.Key, rawValue(record.Value))); err != nil {
				return load.stopped(err)
			}
		}
		if err := load.flush(ctx); err != nil {
			return load.stopped(err)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return load.stopped(err)
}

func (a *app) showImport(collection string, load *loader, keys *importer.Keys) error {
	summary := importSummary{Collection: collection, Rows: load.landed, Replaced: load.replaced, GeneratedKeys: keys.Generated}
	origin := ""
	if keys.FromField > 0 {
		summary.KeyField, origin = keys.Field, fmt.Sprintf(", with keys from the field %q", keys.Field)
	}
	if keys.Generated > 0 && keys.FromField > 0 {
		origin += fmt.Sprintf(" and %d generated for records without it", keys.Generated)
	} else if keys.Generated > 0 {
		origin = ", with generated keys"
	}
	fmt.Fprintf(os.Stderr, "imported %s into %s%s; %d replaced another\n", plural(load.landed, "row"), escape(collection), origin, load.replaced)
	if a.out.tables() {
		return nil
	}
	return a.out.json(summary)
}
