package adapter

import "github.com/hostd/hostd/internal/rundir"

// maxRewrite bounds a log entry that is written again to confirm it.
const maxRewrite = 256 << 10

// applyConfirmations lets go of the receipts of senders that have closed. The
// last entry of each now confirms itself, which any build heeds when it prunes.
func (tx *Tx) applyConfirmations() error {
	dir := rundir.Of(tx.file.path)
	for _, c := range dir.TakeConfirmations() {
		if err := tx.forgetConfirmed(c.Sender, c.Seq); err != nil {
			return err
		}
		last, err := tx.QueryRow(`SELECT octet_length(changes) + coalesce(octet_length(results), 0) FROM hostd_log WHERE version = ? AND sender = ?`, c.Version, c.Sender)
		switch {
		case last == nil:
		case last.Int(0) > maxRewrite:
			dir.Confirm(c) // for when it has left the log
		default:
			err = tx.Do(`UPDATE hostd_log SET confirmed = ? WHERE version = ?`, c.Seq, c.Version)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
