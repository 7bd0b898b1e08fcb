package hostd

import (
	"context"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/protocol"
)

// Backup writes a consistent copy of the database to a new file, while others
// go on writing, and returns the copy's version. The copy has an identity of
// its own. An existing file is ErrConflict.
func (db *DB) Backup(ctx context.Context, path string) (version int64, err error) {
	if path, err = adapter.Resolve(path); err == nil {
		version, err = db.member.File.Backup(ctx, path)
	}
	return version, protocol.Typed(err)
}
