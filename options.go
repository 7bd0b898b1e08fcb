package hostd

import (
	"log/slog"
	"time"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/internal/leader"
	"github.com/hostd/hostd/internal/protocol"
)

// Option changes how Open opens a database.
type Option func(*openConfig)

type openConfig struct {
	leader.Config
	unsafeFilesystem bool
	syncs            []SyncConfig
}

func (c *openConfig) check() error {
	s := c.Settings
	switch {
	case s.Synchronous != "" && s.Synchronous != adapter.Full && s.Synchronous != adapter.Normal:
		return protocol.Errorf(protocol.Invalid, "the durability must be full or normal, not %q", s.Synchronous)
	case s.LogCommits < 0 || s.LogBytes < 0 || s.Receipts != 0 && s.Receipts < time.Millisecond:
		return protocol.Errorf(protocol.Invalid, "retention limits must be positive, and receipts be kept for 1 ms or more")
	case c.Name != "":
		return protocol.CheckText("member's name", c.Name, protocol.MaxName)
	}
	return nil
}

// WithName names the member in status. The default is the program's name.
func WithName(name string) Option { return func(c *openConfig) { c.Name = name } }

// WithLogger logs elections and trouble. The default is silence.
func WithLogger(logger *slog.Logger) Option { return func(c *openConfig) { c.Logger = logger } }

// ReadOnly opens a database to read and watch it. The member never creates the
// file, writes to it or leads.
func ReadOnly() Option { return func(c *openConfig) { c.Stance = leader.Reading } }

// OneShot suits a process that is about to exit. The member uses the leader if
// there is one, and otherwise commits direct, with no election.
func OneShot() Option { return func(c *openConfig) { c.Stance = max(c.Stance, leader.Passing) } }

// MustExist makes a missing database ErrNotFound, instead of creating it.
func MustExist() Option { return func(c *openConfig) { c.MustExist = true } }

// WithoutBus makes the member direct without trying the socket, for sandboxes
// that punish the attempt.
func WithoutBus() Option { return func(c *openConfig) { c.NoBus = true } }

// AllowUnsafeFilesystem opens a database on NFS, SMB, 9p or virtiofs, as
// HOSTD_UNSAFE_FILESYSTEM=1 does. If a second machine opens it, it will be corrupted.
func AllowUnsafeFilesystem() Option { return func(c *openConfig) { c.unsafeFilesystem = true } }

// Durability says what an acknowledged commit survives.
type Durability string

const (
	// Full, the default, survives power loss.
	Full Durability = adapter.Full
	// Normal survives the death of any process; power loss may undo the last commits.
	Normal Durability = adapter.Normal
)

// Settings belong to the database, and hold for all its members.
type Settings struct {
	Durability Durability
	// LogCommits and LogBytes bound the log that watchers catch up from. The
	// defaults are 100,000 and 64 MiB.
	LogCommits, LogBytes int64
	// Receipts is how long an id chosen by a caller is remembered. The default is 7 days.
	Receipts time.Duration
}

// WithSettings stores those of the settings that are not zero.
func WithSettings(s Settings) Option {
	return func(c *openConfig) {
		c.Settings = adapter.Settings{Synchronous: string(s.Durability), LogCommits: s.LogCommits, LogBytes: s.LogBytes, Receipts: s.Receipts}
	}
}
