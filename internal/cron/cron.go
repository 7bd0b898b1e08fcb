// Package cron finds the ticks of a cron line.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

// With DowOrDom, a line that names days of both the month and the week is due on either, as in a crontab.
const fields = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom

// everyHour is the set of hours of a line that names none.
const everyHour = 1<<24 - 1

// Next returns the first tick after a time. A line is in UTC unless it starts with
// CRON_TZ=, so that the answer does not depend on the process that asks.
//
// When clocks go back, a time that comes twice is a tick only the first time, unless the line is for every hour.
func Next(line string, after time.Time) (time.Time, error) {
	zoned := line
	if !strings.HasPrefix(line, "CRON_TZ=") && !strings.HasPrefix(line, "TZ=") {
		zoned = "CRON_TZ=UTC " + line
	}
	// With no 29 February in 2100, eight years can pass between two.
	schedule, err := cron.MustNewParser(fields).WithMaxSearchYears(9).Parse(zoned)
	if err != nil {
		return time.Time{}, fmt.Errorf("bad cron line %.80q: %w", line, err)
	}
	spec, byClock := schedule.(*cron.SpecSchedule)
	if byClock && spec.Location == time.Local {
		return time.Time{}, errors.New("a schedule needs a zone's name, such as Europe/Oslo: Local differs between processes")
	}
	next := schedule.Next(after)
	for byClock && spec.Hour&everyHour != everyHour && isRepeat(next.In(spec.Location)) {
		next = schedule.Next(next)
	}
	if next.IsZero() {
		return next, fmt.Errorf("the cron line %.80q never comes due", line)
	}
	return next, nil
}

// isRepeat reports whether the clocks have shown a time already, before they went back.
func isRepeat(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	_, offset := t.Zone()
	_, earlierOffset := changed.Add(-time.Second).Zone()
	return !changed.IsZero() && t.Sub(changed) < time.Duration(earlierOffset-offset)*time.Second
}
