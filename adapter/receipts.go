package adapter

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"time"

	"github.com/hostd/hostd/internal/protocol"
)

// A commit's log entry is its receipt, so the usual commit, with a generated
// id, writes no other. hostd_receipts has those that must be found by id
// alone or outlive the log: chosen ids, rejections, and generated ids whose
// entries were pruned before their sender confirmed the reply.

// receipt is a stored outcome, and the hash of the request that got it.
type receipt struct {
	hash    []byte
	outcome protocol.Outcome
}

// findReceipt returns nil if there is none. inLog also searches the whole log.
func (c *Conn) findReceipt(id string, inLog bool) (*receipt, error) {
	r, err := c.QueryRow(`SELECT hash, version, results, error FROM hostd_receipts WHERE id = ?`, id)
	if r == nil && err == nil && inLog {
		r, err = c.QueryRow(`SELECT hash, version, results, NULL FROM hostd_log WHERE id = ? ORDER BY version DESC LIMIT 1`, id)
	}
	if r == nil {
		return nil, err
	}
	found := &receipt{r.Bytes(0), protocol.Outcome{Version: r.Int(1), Results: r.Text(2)}}
	if rejection := r.Bytes(3); rejection != nil {
		err = json.Unmarshal(rejection, &found.outcome.Err)
	}
	return found, err
}

// Outcome returns what became of the request with this id.
func (c *Conn) Outcome(id string) (protocol.Outcome, error) {
	found, err := c.findReceipt(id, protocol.LooksGenerated(id))
	if err != nil {
		return protocol.Outcome{}, err
	}
	if found == nil {
		return protocol.Outcome{}, protocol.Errorf(protocol.NotFound, "there is no receipt with id %q: it was never committed, or its receipt has been pruned", id)
	}
	return found.outcome, c.file.Flush()
}

// earlierOutcome answers a request that must not be applied, or not again.
func (tx *Tx) earlierOutcome(r *protocol.Request) (outcome protocol.Outcome, found bool, err error) {
	if r.FirstSent == 0 && !r.Chosen {
		if none, err := tx.noReceiptsFrom(r); none || err != nil {
			return outcome, false, err
		}
	}
	overtaken := false
	if r.FirstSent != 0 {
		next, err := tx.QueryRow(`SELECT seq, version, results FROM hostd_log WHERE version > ? AND sender = ? AND seq >= ? ORDER BY version LIMIT 1`,
			r.After, r.Sender, r.Seq)
		if err != nil {
			return outcome, false, err
		}
		if next != nil && next.Int(0) == r.Seq {
			return protocol.Outcome{Version: next.Int(1), Results: next.Text(2)}, true, nil
		}
		overtaken = next != nil
	}
	stored, err := tx.findReceipt(r.ID, r.Chosen && protocol.LooksGenerated(r.ID))
	switch {
	case err != nil:
		return outcome, false, err
	case stored != nil && !bytes.Equal(stored.hash, r.Hash):
		outcome.Err = protocol.Coded(protocol.Conflict, protocol.CodeIDReused, "the id %q was used for other ops: give each commit its own", r.ID)
	case stored != nil:
		outcome = stored.outcome
		outcome.Duplicate = r.Chosen
	case r.FirstSent != 0 && time.Since(time.Unix(0, r.FirstSent)) > tx.settings.Receipts:
		outcome.Err = protocol.Unknown(r.ID, errors.New("the reply was lost, and the receipt may have been pruned since"))
	case overtaken && errors.Is(tx.CheckFences(r.Fences...), protocol.ErrFenced):
		return outcome, false, nil // that leaves no receipt, and is the answer once more
	case overtaken:
		outcome.Err = protocol.Errorf(protocol.Failed, "the request failed, and later ones were committed before the reason arrived: send it again if it is still wanted")
	default:
		return outcome, false, nil
	}
	return outcome, true, nil
}

const rememberedSenders = 1024

// noReceiptsFrom reports, with one look for all of a sender's later requests,
// that none of its generated ids from r's on has a receipt. A first
// send has one only if it was given up on, and settled elsewhere before it came.
func (tx *Tx) noReceiptsFrom(r *protocol.Request) (bool, error) {
	if from, ok := tx.noReceiptFrom[r.Sender]; ok && from <= r.Seq {
		return true, nil
	}
	found, err := tx.QueryRow(`SELECT 1 FROM hostd_receipts WHERE id BETWEEN ? AND ? LIMIT 1`, r.ID, protocol.GeneratedID(r.Sender, -1))
	if found != nil || err != nil {
		return false, err
	}
	if tx.noReceiptFrom == nil || len(tx.noReceiptFrom) > rememberedSenders {
		tx.noReceiptFrom = map[int64]int64{}
	}
	tx.noReceiptFrom[r.Sender] = r.Seq
	return true, nil
}

func (tx *Tx) storeReceipt(r *protocol.Request, outcome protocol.Outcome) error {
	if r.Chosen {
		clear(tx.noReceiptFrom)
	}
	var version, rejection driver.Value = outcome.Version, nil
	if outcome.Err != nil {
		text, err := json.Marshal(outcome.Err)
		if err != nil {
			return err
		}
		version, rejection = nil, string(text)
		// Rejections take no version, so the log's pruning may never come.
		if err := errors.Join(tx.forgetConfirmed(r.Sender, r.Confirmed), tx.applyConfirmations(), tx.expireReceipts(2)); err != nil {
			return err
		}
	}
	return tx.Do(`INSERT OR REPLACE INTO hostd_receipts VALUES(?, ?, ?, ?, ?, ?)`,
		r.ID, time.Now().UnixMilli(), r.Hash, version, rejection, orNull(outcome.Results))
}
