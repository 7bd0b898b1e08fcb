package cron

import (
	"strings"
	"testing"
	"time"
)

// In 2026, Oslo's clocks skip from 02:00 to 03:00 on 29 March, and go from 03:00 back to 02:00 on 25 October.
func TestTicks(t *testing.T) {
	for _, c := range []struct{ name, line, after, want string }{
		{"UTC by default", "0 3 * * *", "2026-01-01T03:30:00+01:00", "2026-01-01T03:00:00Z 2026-01-02T03:00:00Z"},
		{"seconds", "*/20 * * * * *", "2026-01-01T00:00:00.5Z", "2026-01-01T00:00:20Z 2026-01-01T00:00:40Z"},
		{"a descriptor", "@daily", "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"},
		{"an interval", "@every 90m", "2026-01-01T00:00:00Z", "2026-01-01T01:30:00Z"},
		{"days of the month and of the week", "0 0 3 * MON", "2026-01-01T00:00:00Z", "2026-01-03T00:00:00Z 2026-01-05T00:00:00Z"},
		{"a leap day", "0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
		{"a skipped time", "CRON_TZ=Europe/Oslo 30 2 * * *", "2026-03-28T12:00:00Z", "2026-03-29T03:30:00+02:00 2026-03-30T02:30:00+02:00"},
		{"a repeated time", "CRON_TZ=Europe/Oslo 30 2 * * *", "2026-10-24T12:00:00Z", "2026-10-25T02:30:00+02:00 2026-10-26T02:30:00+01:00"},
		{"a repeated time, asked late", "CRON_TZ=Europe/Oslo 30 2 * * *", "2026-10-25T02:10:00+01:00", "2026-10-26T02:30:00+01:00"},
		{"two repeated times", "CRON_TZ=Europe/Oslo 0,30 2 * * *", "2026-10-24T12:00:00Z", "2026-10-25T02:00:00+02:00 2026-10-25T02:30:00+02:00 2026-10-26T02:00:00+01:00"},
		{"each hour, with one skipped", "CRON_TZ=Europe/Oslo 30 * * * *", "2026-03-29T00:00:00Z", "2026-03-29T00:30:00Z 2026-03-29T01:30:00Z 2026-03-29T02:30:00Z"},
		{"each hour, with one repeated", "CRON_TZ=Europe/Oslo 30 * * * *", "2026-10-25T00:00:00Z", "2026-10-25T00:30:00Z 2026-10-25T01:30:00Z 2026-10-25T02:30:00Z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			after := parse(t, c.after)
			for want := range strings.FieldsSeq(c.want) {
				next, err := Next(c.line, after)
				if err != nil || !next.Equal(parse(t, want)) {
					t.Fatalf("after %v: got %v, %v, want %s", after, next, err, want)
				}
				after = next.Add(3 * time.Millisecond).UTC() // a tick is taken a little late
			}
		})
	}
}

func parse(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestBadLinesAreRefused(t *testing.T) {
	for _, line := range []string{
		"", " ", "* * * *", "60 * * * *", "*/0 * * * *", "0 0 30 2 *", "@sometimes", "@every 0s", "@every -1h", "@every 1ms",
		"CRON_TZ=", "CRON_TZ=UTC", "CRON_TZ=Nowhere/Town * * * * *",
		"CRON_TZ=Local * * * * *", "TZ=Local * * * * *", "TZ=Local\t* * * * *", `CRON_TZ="Local" * * * * *`,
	} {
		if next, err := Next(line, time.Now()); err == nil {
			t.Errorf("%q gave %v", line, next)
		}
	}
}
