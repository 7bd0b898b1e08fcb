package adapter

import (
	"errors"
)

const (
	// checkpointBytes is the length of the WAL at which a member checkpoints it, beside the
	// commits. It is twice SQLite's default: a page that is written often goes to the file once.
	checkpointBytes = 8 << 20
	// autoCheckpointBytes is the length from which each COMMIT tries it itself.
	autoCheckpointBytes = 2 * checkpointBytes
)

// checkpointDue is true for the one commit that takes the WAL past its length.
func (tx *Tx) checkpointDue(frames int64) bool {
	due := checkpointBytes / tx.file.pageSize
	return tx.wal.Frames < due && frames >= due && (tx.user == nil || !tx.user.ownCheckpoints)
}

// Checkpoint copies the WAL into the file while others go on committing. SQLite
// starts the WAL anew only if all of it was copied, so the last pass, which is short,
// runs inside alone. That must keep other writers waiting.
func (f *File) Checkpoint(alone func(pass func() error) error) (err error) {
	c, err := f.Connect()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	var before, frames, copied int64
	pass := func() error {
		r, err := c.QueryRow(`PRAGMA wal_checkpoint(PASSIVE)`)
		if err == nil {
			before, frames, copied = copied, r.Int(1), r.Int(2)
		}
		return err
	}
	const maxPasses, shortBytes = 3, 256 << 10
	for range maxPasses {
		if err := pass(); err != nil || frames < before {
			return err // or the WAL has started anew, as nobody was committing
		}
		if _, wal := c.state(); (wal.Frames-copied)*f.pageSize < shortBytes {
			break
		}
	}
	return alone(pass)
}
