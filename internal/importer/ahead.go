package importer

import "context"

// Arrivals reads ahead, so that its user can take at once all that has arrived.
type Arrivals struct {
	// ready holds the batch so far, if there is one. Whoever takes it out owns it.
	ready chan batch
	taken chan struct{}
}

type batch struct {
	records []Record
	bytes   int
	err     error
}

// ReadAhead reads r until ctx ends, pausing while a batch of this many records
// or bytes waits to be taken.
func ReadAhead(ctx context.Context, r *Reader, records, bytes int) *Arrivals {
	a := &Arrivals{ready: make(chan batch, 1), taken: make(chan struct{}, 1)}
	go func() {
		for ctx.Err() == nil {
			record, err := r.Next()
			var b batch
			select {
			case b = <-a.ready:
			default:
			}
			if b.err = err; err != nil {
				a.ready <- b
				return
			}
			b.records, b.bytes = append(b.records, record), b.bytes+len(record.Value)
			a.ready <- b
			for full := len(b.records) >= records || b.bytes >= bytes; full && len(a.ready) > 0 && ctx.Err() == nil; {
				select {
				case <-a.taken:
				case <-ctx.Done():
				}
			}
		}
	}()
	return a
}

// Take waits for records. With the last of them it returns why there are no more.
func (a *Arrivals) Take(ctx context.Context) ([]Record, error) {
	select {
	case b := <-a.ready:
		select {
		case a.taken <- struct{}{}:
		default:
		}
		return b.records, b.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
