package generate

import (
	"context"
	"errors"
	"net/http"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

const maxOverflows = 3

// ask asks one model, making the prompt shorter or plainer for as long as that might help.
func (g *Generator) ask(ctx context.Context, scene *Scene, m *prompt.Model, ask Ask) (*Draft, error) {
	room := m.Room()
	fidelity := g.fidelity[m.Name]
	overflows, toolless := 0, false
	for {
		p, err := g.fitted(ctx, scene, m, fidelity, room, overflows > 0)
		if err != nil {
			return nil, err
		}
		p.Turn, p.NoCalls = scene.Turn, ask.NoCalls
		if ask.Nudge != "" {
			p = p.Nudged(ask.Nudge)
		}
		view := preview{service: g.service, model: m.Name, show: scene.Show}
		resp, err := g.call(ctx, scene, m, p, view.update)
		if err == nil {
			g.fidelity[m.Name] = fidelity
			return newDraft(m, p, resp), nil
		}
		failure, ok := errors.AsType[*model.Error](err)
		switch {
		case !ok:
			return nil, err
		case failure.Cause == model.NoTools && !toolless:
			toolless = true
			scene = withoutTools(scene)
		case failure.Failure == model.Overflow && overflows < maxOverflows:
			overflows++
			room = min(room, p.Tokens) / 2
		default:
			fidelity, ok = plainer(p, failure, g.failures[m.Name])
			if !ok {
				return nil, err
			}
		}
	}
}

// fitted builds a prompt, after shortening the history if it needs more than the room.
func (g *Generator) fitted(ctx context.Context, scene *Scene, m *prompt.Model, f prompt.Fidelity, room int, mustShrink bool) (prompt.Prompt, error) {
	long := g.build(scene, m, f)
	if long.Tokens <= room {
		return long, nil
	}
	if err := g.shrink(ctx, scene, m, long, room); err != nil {
		return long, err
	}
	short := g.build(scene, m, f)
	if mustShrink && short.Prefix == long.Prefix {
		return short, &model.Error{Failure: model.Overflow, Message: "the request cannot be made shorter"}
	}
	return short, nil
}

func withoutTools(scene *Scene) *Scene {
	toolless := *scene
	toolless.Input = func() prompt.Input {
		in := scene.Input()
		in.Frame = in.Frame.Toolless()
		return in
	}
	return &toolless
}

// plainer returns the fidelity to try after a failure, if a lower one might help.
func plainer(p prompt.Prompt, failure *model.Error, earlierFailures int) (prompt.Fidelity, bool) {
	// Some servers answer 500, or 404, to a picture or a call that they cannot take.
	serverError := failure.Status == http.StatusInternalServerError
	blamesMedia := failure.Failure != model.Transient || serverError && earlierFailures > 0
	blamesStructure := failure.Failure == model.Refused || serverError && earlierFailures == maxAttempts-1
	switch {
	case failure.Cause != "":
		return 0, false
	case blamesMedia && p.HasMedia && p.HasOldMedia:
		return prompt.OwnMedia, true
	case blamesMedia && (p.HasMedia || p.HasOldMedia):
		return prompt.NoMedia, true
	}
	return prompt.PlainText, blamesStructure && p.HasStructure
}

func newDraft(m *prompt.Model, p prompt.Prompt, resp model.Response) *Draft {
	content, lostCall := withoutLeaks(resp.Content)
	entry := sessions.Entry{Type: sessions.Assistant, Message: sessions.Message{Content: content}, Model: m.Name, Prefix: p.Prefix, Usage: resp.Usage}
	return &Draft{Entry: entry, Cut: resp.Cut, Filtered: resp.Filtered, LostCall: lostCall && !resp.Filtered}
}

// call makes one attempt, within the caller's budget, and charges for it.
func (g *Generator) call(ctx context.Context, scene *Scene, m *prompt.Model, p prompt.Prompt, onText func(string)) (model.Response, error) {
	if err := g.service.check(ctx, scene, m); err != nil {
		return model.Response{}, err
	}
	streamed := ""
	resp, err := scene.Providers[m.Name].Generate(ctx, p.Request, func(soFar string) {
		streamed = soFar
		onText(soFar)
	})
	cutOff := ctx.Err() != nil
	if called := g.service.options.Called; called != nil && !cutOff {
		called(m.Name, err)
	}
	if err != nil && !cutOff {
		g.logger.Warn("a model call failed", "model", m.Name, "err", err)
	}
	usage := resp.Usage
	worked := err == nil || streamed != "" || cutOff
	if usage == (sessions.Usage{}) && worked && !resp.Prepaid {
		usage = sessions.Usage{Input: p.Tokens, Output: max(prompt.Estimate(streamed), prompt.EstimateContent(resp.Content))}
	}
	if usage != (sessions.Usage{}) || resp.Bill.Stated {
		g.charge(ctx, scene.Caller, m, usage, resp.Bill)
	}
	return resp, err
}
