package wait

// Signal wakes the one goroutine that receives from it. Notifications that come
// while it is busy merge into one, so it must look at all its work when woken.
type Signal chan struct{}

// NewSignal returns a signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Cond wakes any number of goroutines when some state changes. Unlike
// sync.Cond, it can be waited for in a select. The mutex that guards the state
// must be held for both methods. The zero value is ready.
type Cond struct {
	changed chan struct{} // nil while nobody waits, so that Notify then costs nothing
}

// Changed returns a channel that the next Notify closes.
func (c *Cond) Changed() <-chan struct{} {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed
}

// Notify wakes all who have called Changed.
func (c *Cond) Notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
