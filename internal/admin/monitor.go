package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

const (
	// slowAfter is how long a reply may wait for its chat's pace before that is worth a mention.
	slowAfter = 30 * time.Second
	// tendEvery is how often a server looks after its data directory.
	tendEvery = time.Minute
)

func (a *App) detailOf(err error) string { return text.Line(a.redactor.Redact(err.Error()), 300) }

var failureKinds = map[model.Failure]string{model.Transient: health.Unavailable, model.Refused: health.Refused, model.Denied: health.Denied}

// modelCalled keeps the run of a model's failed calls. A prompt that was too
// long, or had tools, is changed and sent again, so it says nothing of the model.
func (a *App) modelCalled(name string, err error) {
	var failure *model.Error
	switch {
	case err == nil:
		a.store.NoteModelWorks(name)
	case errors.As(err, &failure) && failure.Failure != model.Overflow && failure.Cause != model.NoTools:
		kind := cmp.Or(string(failure.Cause), failureKinds[failure.Failure])
		a.store.NoteModelFailure(name, store.Cause{Kind: kind, Detail: a.detailOf(err)})
	}
}

func (a *App) sendDelayed(bot string, err error) {
	kind := health.Unavailable
	var failure *connectors.SendError
	if errors.As(err, &failure) && failure.RetryAfter > 0 {
		kind = health.RateLimited
	}
	a.store.NoteSendFailure(bot, store.Cause{Kind: kind, Detail: a.detailOf(err)})
}

// troubles lists what is not getting done.
func (a *App) troubles(ctx context.Context) (troubles []health.Trouble) {
	if fault := a.store.Verify(ctx); fault != nil {
		troubles = append(troubles, databaseTrouble(fault))
	}
	_ = a.store.Flush(ctx) // for the latest failures; a full disk is no reason not to read
	stored, err := a.store.Health(ctx)
	if err != nil {
		return append(troubles, databaseTrouble(err))
	}
	models := a.config.Load().Agent.Models
	maps.DeleteFunc(stored.Models, func(name string, _ store.Failure) bool {
		_, configured := models[name]
		return !configured
	})
	statuses := a.supervisor.Statuses()
	for i, b := range stored.Backlogs {
		isOn := slices.ContainsFunc(statuses, func(s connectors.Status) bool {
			return s.Name == b.Bot && (b.Kind != "" || s.State != connectors.Failing)
		})
		if a.serving.Load() && !isOn {
			stored.Backlogs[i].Cause = store.Cause{Kind: health.Off, Detail: "the bot is switched off, removed or unable to start"}
		}
	}
	return append(troubles, troublesOf(stored, a.serving.Load())...)
}

// StoredTroubles lists what was not getting done when a data directory's server stopped.
func StoredTroubles(ctx context.Context, dir string) []health.Trouble {
	stored, err := store.ReadHealth(ctx, filepath.Join(dir, databaseName))
	if err != nil {
		return []health.Trouble{databaseTrouble(err)}
	}
	return troublesOf(stored, false)
}

func troublesOf(stored store.Health, serving bool) (troubles []health.Trouble) {
	for _, b := range stored.Backlogs {
		switch {
		case b.Kind != "":
		case !serving:
			b.Cause = store.Cause{Kind: health.Off, Detail: "the server is not running"}
		case time.Since(b.Oldest.Time) < slowAfter:
			continue
		default:
			b.Cause = store.Cause{Kind: health.Slow, Detail: "no send has failed; they wait for the platform's answer or its pace"}
		}
		troubles = append(troubles, health.StuckReplies(b))
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Models)) {
		troubles = append(troubles, health.FailingModel(name, stored.Models[name]))
	}
	return troubles
}

func databaseTrouble(err error) health.Trouble {
	fault := &store.Fault{Problem: fmt.Sprint("the database cannot be read: ", err), Cure: "Check the disk, and restart Parley."}
	errors.As(err, &fault)
	return health.Trouble{Part: health.Database, Name: databaseName, Summary: fault.Problem, Fix: fault.Cure}
}

// tend keeps the reserve whole, and logs once that the database's files are out of place.
func (a *App) tend(ctx context.Context) error {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	for logged := false; ; {
		_ = a.reserve.Fill() // the doctor reports a disk that has no room for it
		fault := a.store.Verify(ctx)
		if fault != nil && !logged {
			a.logger.Error(fault.Error())
		}
		logged = fault != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}
