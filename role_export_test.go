package hostd

import "time"

// WithLease shortens the lease of roles, and their heartbeat with it.
func WithLease(lease time.Duration) Option { return func(c *openConfig) { c.Lease = lease } }
