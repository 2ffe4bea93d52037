package generate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// A rig is a turn whose models follow scripts. Each step of a script is an error, or the pieces of a reply.
type rig struct {
	scripts map[string][]scripted
	calls   []string
	shown   []string
	spent   int
	budget  int
}

type scripted struct {
	err    error
	pieces []string
}

type provider struct {
	*rig
	name string
}

func (p provider) Generate(_ context.Context, _ model.Request, onText func(string)) (model.Response, error) {
	script := p.scripts[p.name]
	step := script[0]
	if len(script) > 1 {
		p.scripts[p.name] = script[1:]
	}
	p.calls = append(p.calls, p.name)
	said := ""
	for _, piece := range step.pieces {
		said += piece
		onText(said)
	}
	return model.Response{Content: sessions.Text(said), Usage: sessions.Usage{Output: 10 * len(step.pieces)}}, step.err
}

func (r *rig) AddUsage(_ store.UsageKey, spend store.Spend) { r.spent += spend.Input + spend.Output }

func (r *rig) Usage(context.Context, store.UsageQuery) ([]store.UsageSum, error) {
	return []store.UsageSum{{Spend: store.Spend{Output: r.spent}}}, nil
}

// start returns a function that gets the next message of models a and b.
func (r *rig) start(t *testing.T) func(Ask) (string, error) {
	scene := &Scene{Providers: map[string]model.Provider{}, Show: func(s string) { r.shown = append(r.shown, s) },
		Input: func() prompt.Input { return prompt.Input{Frame: &prompt.Frame{}} },
		Pause: func(_ context.Context, d time.Duration) error {
			time.Sleep(d)
			return nil
		}}
	for _, name := range []string{"a", "b"} {
		scene.Models = append(scene.Models, prompt.Model{Name: name, Settings: config.Model{ContextTokens: 1000}})
		scene.Providers[name] = provider{r, name}
	}
	service := New(Options{Ledger: r, Budgets: func() config.Budgets {
		return config.Budgets{Roles: map[string]config.Budget{"": {DailyTokens: r.budget}}}
	}})
	return func(ask Ask) (string, error) {
		draft, err := service.ForTurn(slog.New(slog.DiscardHandler)).Next(t.Context(), scene, ask)
		if err != nil {
			return "", err
		}
		return draft.Message.Content.Text(), nil
	}
}

var (
	down    = scripted{err: &model.Error{Message: "down"}}
	denied  = scripted{err: &model.Error{Failure: model.Denied, Message: "denied"}}
	refused = scripted{err: &model.Error{Failure: model.Refused, Message: "refused"}}
	hi      = scripted{pieces: []string{"hi"}}
)

func TestFallbackAndRetry(t *testing.T) {
	for _, c := range []struct {
		a, b        []scripted
		once        bool
		calls, want string
	}{
		{[]scripted{down}, []scripted{hi}, false, "a b", "hi"},
		{[]scripted{down, down, hi}, []scripted{denied}, false, "a b a a", "hi"},
		{[]scripted{denied}, []scripted{denied}, false, "a b", "denied"},
		{[]scripted{refused}, []scripted{down}, false, "a b b b b", "down"},
		{[]scripted{down}, []scripted{down}, true, "a b", "down"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{scripts: map[string][]scripted{"a": c.a, "b": c.b}}
			got, err := r.start(t)(Ask{Once: c.once})
			if err != nil {
				got = err.Error()
			}
			if calls := strings.Join(r.calls, " "); got != c.want || calls != c.calls {
				t.Errorf("got %q after %s, want %q after %s", got, calls, c.want, c.calls)
			}
		})
	}
}

func TestAModelThatFailedGoesLastForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{scripts: map[string][]scripted{"a": {down, hi}, "b": {hi}}}
		next := r.start(t)
		for _, wait := range []time.Duration{0, coolDown - time.Second, 2 * time.Second} {
			time.Sleep(wait)
			if _, err := next(Ask{}); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(r.calls, " "); got != "a b b a" {
			t.Errorf("called %s", got)
		}
	})
}

func TestNoCallIsMadePastTheBudget(t *testing.T) {
	r := &rig{scripts: map[string][]scripted{"a": {hi}}, budget: 10}
	next := r.start(t)
	_, first := next(Ask{})
	_, second := next(Ask{})
	if first != nil || !errors.As(second, new(OverBudget)) || len(r.calls) != 1 {
		t.Errorf("got %v and %v after %d calls", first, second, len(r.calls))
	}
}

func TestAModelThatThinksWithNoOpeningTagIsHeldBack(t *testing.T) {
	r := &rig{scripts: map[string][]scripted{"a": {{pieces: []string{"hm</think>\none"}}, {pieces: []string{"hm", "</think>", "\ntwo"}}}}}
	next := r.start(t)
	for range 2 {
		if _, err := next(Ask{}); err != nil {
			t.Fatal(err)
		}
	}
	if fmt.Sprint(r.shown) != "[one two]" {
		t.Errorf("shown: %q", r.shown)
	}
}
