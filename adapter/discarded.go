package adapter

// hostd_discarded, which package outbox fills, is pruned with the log. A version
// that is not in it counts as confirmed, so what is removed leaves a mark: the
// row -N says that discards up to the version N may have been forgotten.

// keptDiscards is how many of the latest discards stay although they have left the log.
const keptDiscards = 32

// forgetDiscards removes those before a version.
func (tx *Tx) forgetDiscards(before int64) error {
	last, err := tx.QueryRow(`SELECT version FROM hostd_discarded
		WHERE version > 0 AND version < ? AND version <= (SELECT version FROM hostd_discarded ORDER BY version DESC LIMIT 1 OFFSET ?)
		ORDER BY version DESC LIMIT 1`, before, int64(keptDiscards))
	if last == nil {
		return err
	}
	forgotten, err := tx.ForgottenDiscards()
	if err == nil {
		err = tx.Do(`DELETE FROM hostd_discarded WHERE version <= ?`, last.Int(0))
	}
	if err != nil {
		return err
	}
	return tx.Do(`INSERT INTO hostd_discarded VALUES(?)`, -max(forgotten, last.Int(0)))
}

// ForgottenDiscards is the version up to which hostd_discarded may lack a discarded commit, or 0.
func (c *Conn) ForgottenDiscards() (int64, error) {
	r, err := c.QueryRow(`SELECT -version FROM hostd_discarded WHERE version < 0`)
	if r == nil {
		return 0, err
	}
	return r.Int(0), nil
}
