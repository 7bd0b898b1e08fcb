package hostd

import (
	"runtime/debug"

	"github.com/hostd/hostd/internal/adapter"
	"github.com/hostd/hostd/ipcbus"
)

// BuildInfo gives the versions that matter when builds of hostd meet.
type BuildInfo struct {
	// Version is the module's version, or "(devel)".
	Version string `json:"version"`
	// Format is the newest file format that the build knows.
	Format int `json:"format"`
	// Protocol is the version of the bus.
	Protocol int    `json:"protocol"`
	SQLite   string `json:"sqlite"`
}

// Build describes this build of hostd.
func Build() BuildInfo {
	b := BuildInfo{Version: "(devel)", Format: adapter.Format, Protocol: ipcbus.Version, SQLite: adapter.SQLiteVersion()}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/hostd/hostd" && module.Version != "" {
				b.Version = module.Version
			}
		}
	}
	return b
}
