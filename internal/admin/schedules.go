package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter/schedule"
)

// What `parley schedules` can ask.
const (
	// ListSchedules takes a person, or "" for everyone.
	ListSchedules  control.Op[string, []schedule.Job] = "schedules/list"
	RemoveSchedule control.Op[string, control.None]   = "schedules/remove"
)

// Schedules lists and removes anyone's scheduled jobs.
type Schedules struct {
	Scheduler *schedule.Scheduler
	People    *people.People
}

func (s Schedules) listSchedules(ctx context.Context, ref string) ([]schedule.Job, error) {
	person, err := personOf(ctx, s.People, ref)
	if err != nil {
		return nil, err
	}
	return s.Scheduler.Jobs(ctx, person)
}

func (s Schedules) removeSchedule(ctx context.Context, id string) (control.None, error) {
	err := s.Scheduler.Remove(ctx, strings.ToLower(strings.TrimSpace(id)))
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("there is no schedule %q; `parley schedules list` shows them", id)
	}
	return control.None{}, err
}
