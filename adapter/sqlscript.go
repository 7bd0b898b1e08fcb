package adapter

import "github.com/hostd/hostd/internal/protocol"

// ApplyScript is Apply for a request whose work is run: users' statements, on the
// transaction's connection. After any error the transaction must be rolled back.
func (tx *Tx) ApplyScript(r *protocol.Request, run func() (results string, err error)) (protocol.Outcome, error) {
	if outcome, found, err := tx.earlierOutcome(r); found || err != nil {
		tx.recalled = true
		return outcome, err
	}
	results, err := run()
	if err != nil {
		return protocol.Outcome{}, err
	}
	tx.addTablesChange()
	outcome := protocol.Outcome{Version: tx.NextVersion(), Results: results}
	if err = tx.log(r, results); err == nil && r.Chosen {
		err = tx.storeReceipt(r, outcome)
	}
	return outcome, err
}
