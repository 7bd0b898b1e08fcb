// Package cron finds the ticks of a cron line.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

const fields = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor

// Next returns the first tick after a time. A line is in UTC unless it starts with
// CRON_TZ=, so that the answer does not depend on the process that asks.
func Next(line string, after time.Time) (time.Time, error) {
	zoned := line
	if zone, _, _ := strings.Cut(line, " "); zone == "CRON_TZ=Local" || zone == "TZ=Local" {
		return time.Time{}, errors.New("a schedule needs a zone's name, such as Europe/Oslo: Local differs between processes")
	} else if !strings.HasPrefix(zone, "CRON_TZ=") && !strings.HasPrefix(zone, "TZ=") {
		zoned = "CRON_TZ=UTC " + line
	}
	// With no 29 February in 2100, eight years can pass between two.
	schedule, err := cron.MustNewParser(fields).WithMaxSearchYears(9).Parse(zoned)
	if err != nil {
		return time.Time{}, fmt.Errorf("bad cron line %.80q: %w", line, err)
	}
	next := schedule.Next(after)
	if next.IsZero() {
		return next, fmt.Errorf("the cron line %.80q never comes due", line)
	}
	return next, nil
}
