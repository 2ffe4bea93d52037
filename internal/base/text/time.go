package text

import (
	"strings"
	"time"
)

// ParseTime reads a year-first date, with or without a time of day. It is in
// the zone unless it has an offset of its own.
func ParseTime(s string, zone *time.Location) (at time.Time, dateOnly, ok bool) {
	s = strings.NewReplacer("/", "-", "年", "-", "月", "-", "日", " ", "T", " ").Replace(s)
	s = strings.Join(strings.Fields(s), " ")
	for _, clock := range []string{"", " 15:04", " 15:04:05", " 15:04Z07:00", " 15:04:05Z07:00", " 15:04 Z07:00"} {
		if at, err := time.ParseInLocation("2006-1-2"+clock, s, zone); err == nil {
			return at, clock == "", true
		}
	}
	return time.Time{}, false, false
}

// ParseDuration reads a length of time as people type it, days included.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.TrimPrefix(strings.ReplaceAll(strings.TrimPrefix(s, "in "), " ", ""), "+")
	if days, ok := strings.CutSuffix(s, "d"); ok {
		d, err := time.ParseDuration(days + "h")
		return 24 * min(d, 100_000*time.Hour), err
	}
	return time.ParseDuration(s)
}
