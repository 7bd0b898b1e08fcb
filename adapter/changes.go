package adapter

import (
	"math"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
)

const (
	// maxChanges bounds the changes that the log has of one commit. A request of
	// a few bytes can change any amount, and the writer and every watcher hold
	// several copies of the list.
	maxChanges = 112 << 20
	// maxChangeCount bounds their number, as each takes a watcher 112 bytes besides its text.
	maxChangeCount = 3 << 19
	// pieceBytes is the size from which a list grows by pieces, and not by copying.
	pieceBytes = 1 << 20
)

// changeList is the JSON list of what the commit under way has changed.
type changeList struct {
	// pieces and then tail are the list so far, without its closing bracket.
	pieces      []string
	tail        []byte
	size, count int
	// limit is the size past which the list is dropped, or 0 for maxChanges.
	limit int
	// dropped says that the log will not have the changes.
	dropped bool
}

func (l *changeList) add(change protocol.Change) {
	if l.dropped {
		return
	}
	separator, before := byte(','), len(l.tail)
	if l.size == 0 {
		separator = '['
	}
	l.tail = protocol.AppendChange(append(l.tail, separator), change)
	switch l.size, l.count = l.size+len(l.tail)-before, l.count+1; {
	case l.size > maxChanges, l.count > maxChangeCount, l.limit != 0 && l.size > l.limit:
		l.drop()
	case len(l.tail) >= pieceBytes:
		l.pieces, l.tail = append(l.pieces, string(l.tail)), l.tail[:0]
	}
}

func (l *changeList) drop() { *l = changeList{dropped: true} }

// reset starts the list of the next commit.
func (l *changeList) reset() { *l = changeList{tail: l.tail[:0]} }

// take returns the whole list, and resets it.
func (l *changeList) take() string {
	defer l.reset()
	if l.size == 0 {
		return "[]"
	}
	end := string(append(l.tail, ']'))
	if l.pieces == nil {
		return end
	}
	return strings.Join(append(l.pieces, end), "")
}

// Changed reports whether the commit under way has changed anything.
func (tx *Tx) Changed() bool { return tx.changes.size > 0 || tx.changes.dropped }

// LimitChanges lowers, for the commit under way, the size past which the log
// does not get its changes, and watchers get a reset instead.
func (tx *Tx) LimitChanges(bytes int) { tx.changes.limit = bytes }

// DropChanges has the commit under way reach watchers as a reset. Call it
// before changing rows by plain SQL.
func (tx *Tx) DropChanges() {
	tx.changes.drop()
	tx.rekeyLimit = math.MaxInt32
}

// ChangesDropped reports whether the commit under way will reach watchers as a reset.
func (tx *Tx) ChangesDropped() bool { return tx.changes.dropped }
