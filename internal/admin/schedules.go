package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter/schedule"
)

// What `parley schedules` can ask.
const (
	// ListSchedules takes a person, or "" for everyone.
	ListSchedules  control.Op[string, []schedule.Job] = "schedules/list"
	RemoveSchedule control.Op[string, control.None]   = "schedules/remove"
)

func (a *App) listSchedules(ctx context.Context, ref string) ([]schedule.Job, error) {
	person, err := a.personOf(ctx, ref)
	if err != nil {
		return nil, err
	}
	return a.scheduler.Jobs(ctx, person)
}

func (a *App) removeSchedule(ctx context.Context, id string) (control.None, error) {
	err := a.scheduler.Remove(ctx, strings.ToLower(strings.TrimSpace(id)))
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("there is no schedule %q; `parley schedules list` shows them", id)
	}
	return control.None{}, err
}
