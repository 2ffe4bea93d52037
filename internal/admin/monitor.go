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
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

// slowAfter is how long a reply may wait for its chat's pace before that is worth a mention.
const slowAfter = 30 * time.Second

// A Monitor keeps the failures of models and bots, and says what is not getting done.
type Monitor struct {
	Config     *config.Live
	Store      *store.Store
	Supervisor *connectors.Supervisor
	Redactor   *secret.Redactor
	// Serving reports whether the connectors have been started.
	Serving func() bool
}

// Connectors returns each connector's state, with no secret in its error.
func (m Monitor) Connectors() []connectors.Status {
	statuses := m.Supervisor.Statuses()
	for i := range statuses {
		statuses[i].LastError = m.Redactor.Redact(statuses[i].LastError)
	}
	return statuses
}

func (m Monitor) detailOf(err error) string { return text.Line(m.Redactor.Redact(err.Error()), 300) }

var failureKinds = map[model.Failure]string{model.Transient: health.Unavailable, model.Refused: health.Refused, model.Denied: health.Denied}

// ModelCalled keeps the run of a model's failed calls. A prompt that was too
// long, or had tools, is changed and sent again, so it says nothing of the model.
func (m Monitor) ModelCalled(name string, err error) {
	var failure *model.Error
	switch {
	case err == nil:
		m.Store.NoteModelWorks(name)
	case errors.As(err, &failure) && failure.Failure != model.Overflow && failure.Cause != model.NoTools:
		kind := cmp.Or(string(failure.Cause), failureKinds[failure.Failure])
		m.Store.NoteModelFailure(name, store.Cause{Kind: kind, Detail: m.detailOf(err)})
	}
}

// modelChecked is ModelCalled for a check, whose failure is only words.
func (m Monitor) modelChecked(name string, err error) {
	if err != nil {
		err = &model.Error{Message: err.Error()}
	}
	m.ModelCalled(name, err)
}

// SendDelayed keeps why a bot's send must be tried again.
func (m Monitor) SendDelayed(bot string, err error) {
	kind := health.Unavailable
	var failure *connectors.SendError
	if errors.As(err, &failure) && failure.RetryAfter > 0 {
		kind = health.RateLimited
	}
	m.Store.NoteSendFailure(bot, store.Cause{Kind: kind, Detail: m.detailOf(err)})
}

// Troubles lists what is not getting done.
func (m Monitor) Troubles(ctx context.Context) (troubles []health.Trouble) {
	if fault := m.Store.Verify(ctx); fault != nil {
		troubles = append(troubles, databaseTrouble(fault))
	}
	_ = m.Store.Flush(ctx) // for the latest failures; a full disk is no reason not to read
	stored, err := m.Store.Health(ctx)
	if err != nil {
		return append(troubles, databaseTrouble(err))
	}
	models := m.Config.Load().Agent.Models
	maps.DeleteFunc(stored.Models, func(name string, _ store.Failure) bool {
		_, configured := models[name]
		return !configured
	})
	statuses := m.Supervisor.Statuses()
	for i, b := range stored.Backlogs {
		isOn := slices.ContainsFunc(statuses, func(s connectors.Status) bool {
			return s.Name == b.Bot && (b.Kind != "" || s.State != connectors.Failing)
		})
		if m.Serving() && !isOn {
			stored.Backlogs[i].Cause = store.Cause{Kind: health.Off, Detail: "the bot is switched off, removed or unable to start"}
		}
	}
	return append(troubles, troublesOf(stored, m.Serving())...)
}

// StoredTroubles lists what was not getting done when a data directory's server stopped.
func StoredTroubles(ctx context.Context, dir string) []health.Trouble {
	stored, err := store.ReadHealth(ctx, filepath.Join(dir, DatabaseName))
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
	return health.Trouble{Part: health.Database, Name: DatabaseName, Summary: fault.Problem, Fix: fault.Cure}
}
