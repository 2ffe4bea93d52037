package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/toolcenter"
)

// A Job is a reminder or a prompt, and when it is due. It is stored as JSON.
type Job struct {
	ID string `json:"id"`
	// Caller fixes the person, chat and topic.
	Caller toolcenter.Caller `json:"caller"`
	Text   string            `json:"text"`
	// Reminder jobs send Text as it is; the others give it to the model.
	Reminder bool `json:"reminder,omitempty"`

	// A job with neither Cron nor EverySeconds runs once.
	Cron         string    `json:"cron,omitempty"`
	EverySeconds int64     `json:"everySeconds,omitempty"`
	Zone         string    `json:"zone"`
	Due          time.Time `json:"due"`

	Paused   bool `json:"paused,omitempty"`
	Failures int  `json:"failures,omitempty"`
	// NotBefore puts a due run off, without moving the later ones.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// start is when the next run begins.
func (j Job) start() time.Time {
	if j.NotBefore.After(j.Due) {
		return j.NotBefore
	}
	return j.Due
}

func (j Job) zone() *time.Location {
	if zone, err := time.LoadLocation(j.Zone); err == nil {
		return zone
	}
	return time.UTC
}

// next returns the first occurrence after a time, or the zero time if there is none.
func (j Job) next(after time.Time) time.Time {
	every := time.Duration(j.EverySeconds) * time.Second
	switch {
	case j.Cron != "":
		return j.nextByCron(after)
	case j.Due.After(after):
		return j.Due
	case every > 0:
		return j.Due.Add((after.Sub(j.Due)/every + 1) * every)
	}
	return time.Time{}
}

// rule reads the expression as crontab does: given both a day of the month and a weekday, either will do.
func (j Job) rule() (cron.Schedule, error) {
	return cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).Parse("CRON_TZ=UTC " + j.Cron)
}

// nextByCron works on the wall clock, so that a time which daylight saving
// repeats comes once, and one which it skips comes just after the gap.
func (j Job) nextByCron(after time.Time) time.Time {
	rule, err := j.rule()
	if err != nil {
		return time.Time{}
	}
	zone := j.zone()
	for wall := rule.Next(wallClock(after.In(zone))); !wall.IsZero(); wall = rule.Next(wall) {
		at := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), 0, 0, zone)
		at = at.Add(max(wall.Sub(wallClock(at)), 0))
		if at.After(after) {
			return at
		}
	}
	return time.Time{}
}

func wallClock(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, time.UTC)
}

// timing is how a model says when.
type timing struct {
	At       string `json:"at,omitempty" jsonschema:"once: 2026-12-31 09:00, or a delay such as 20m"`
	Every    string `json:"every,omitempty" jsonschema:"such as 2h"`
	Cron     string `json:"cron,omitempty" jsonschema:"such as 0 9 * * 1-5"`
	Timezone string `json:"timezone,omitempty" jsonschema:"IANA; default: the user's"`
}

// apply sets when a job is due. With nothing but a zone it keeps the job's rule.
func (t timing) apply(j *Job, now time.Time, least time.Duration) error {
	if t.Timezone != "" {
		if _, err := time.LoadLocation(t.Timezone); err != nil {
			return fmt.Errorf("%q is not an IANA time zone such as Asia/Shanghai", t.Timezone)
		}
		j.Zone = t.Timezone
	}
	if t.At+t.Every+t.Cron != "" {
		j.Cron = strings.TrimSpace(t.Cron)
		j.EverySeconds = 0
		j.Due = time.Time{}
	}
	if t.Every != "" {
		every, err := text.ParseDuration(t.Every)
		if err != nil || every < time.Second {
			return fmt.Errorf("%q is not an interval such as 30m, 2h or 1d", t.Every)
		}
		j.EverySeconds = int64(every / time.Second)
		j.Due = now.Add(every)
	}
	if delay, err := text.ParseDuration(t.At); err == nil {
		j.Due = now.Add(delay)
	} else if at, dateOnly, ok := text.ParseTime(t.At, j.zone()); ok && !dateOnly {
		j.Due = at
	} else if t.At != "" {
		return fmt.Errorf("%q is neither a time such as 2026-12-31 09:00 nor a delay such as 20m", t.At)
	}
	if j.Cron != "" {
		if _, err := j.rule(); err != nil || t.At+t.Every != "" || strings.HasPrefix(j.Cron, "@every") {
			return errors.Join(errors.New("cron needs five fields (minute hour day month weekday), and goes with neither at nor every"), err)
		}
	}
	j.Due = j.next(now)
	if j.Due.IsZero() {
		return fmt.Errorf("give a time in the future with at, every or cron; it is now %s", j.local(now, ""))
	}
	at := j.Due
	for range 100 {
		following := j.next(at)
		if following.IsZero() {
			break
		}
		if following.Sub(at) < least {
			return fmt.Errorf("runs must be at least %v apart (limits.scheduleSeconds)", text.Duration(least))
		}
		at = following
	}
	return nil
}

func (j Job) local(t time.Time, language string) string {
	t = t.In(j.zone())
	name := j.Zone
	if name == "Local" { // the host's zone has no name
		name = t.Format("-07:00")
	}
	return strings.Fields(words.Weekdays.In(language))[t.Weekday()] + t.Format(" 2006-01-02 15:04 ") + name
}

// When describes the job's rule and its next run, in its own zone.
func (j Job) When() string { return j.WhenIn("") }

// WhenIn is [Job.When] in a language.
func (j Job) WhenIn(language string) string {
	rule := words.JobOnce.In(language)
	if j.Cron != "" {
		rule = "cron " + text.Code(j.Cron)
	} else if j.EverySeconds > 0 {
		rule = words.JobEvery.In(language, text.Duration(time.Duration(j.EverySeconds)*time.Second))
	}
	if j.Paused {
		return words.JobIsPaused.In(language, rule)
	}
	return words.JobNext.In(language, rule, j.local(j.Due, language))
}

func (j Job) String() string { return j.describe("") }

func (j Job) describe(language string) string {
	line := words.JobPrompt
	if j.Reminder {
		line = words.JobReminder
	}
	return line.In(language, j.ID, text.Code(j.Text), j.WhenIn(language))
}
