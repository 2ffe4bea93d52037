package generate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

const (
	summaryTimeout = 3 * time.Minute
	afterRefusal   = "refusal" // a compaction's trigger
)

// Compact summarises all but the newest turn, and returns the prompt's size
// before and after. It reports false if there was nothing to summarise.
func (g *Generator) Compact(ctx context.Context, scene *Scene) (before, after int, compacted bool, err error) {
	first := &scene.Models[0]
	before = g.build(scene, first, prompt.Whole).Estimate
	compacted, err = g.compact(ctx, scene, first, compaction{trigger: "manual", tokens: before, room: first.Room()})
	return before, g.build(scene, first, prompt.Whole).Estimate, compacted, err
}

// shrink makes a prompt fit, by the mildest means that will do: blanking old
// tool results, then summarising old turns, then blanking this turn's results.
func (g *Generator) shrink(ctx context.Context, scene *Scene, m *prompt.Model, long prompt.Prompt, room int) error {
	fitsIn := func(tokens int) bool { return g.build(scene, m, g.fidelity[m.Name]).Estimate <= tokens }
	// Where the provider counted more than we would, so will it for what is left.
	room = room * min(long.Estimate, long.Tokens) / long.Tokens

	if starts := prompt.TurnStarts(scene.Input().Window); len(starts) > 0 {
		err := blankBefore(scene, starts[max(0, len(starts)-2)])
		if err != nil || fitsIn(room*6/10) {
			return err
		}
	}
	_, err := g.compact(ctx, scene, m, compaction{trigger: "auto", tokens: long.Tokens, room: room, keep: room / 4})
	if err != nil || fitsIn(room) {
		return err
	}
	window := scene.Input().Window
	if i := lastStep(window); i >= 0 {
		err := blankBefore(scene, i)
		if err != nil || fitsIn(room) {
			return err
		}
	}
	if len(window) == 0 || window[len(window)-1].Context != "" { // the new message is all there is
		return nil
	}
	// The newest results can be blanked only from a line after them.
	if err := scene.Log.Append(sessions.Entry{Type: sessions.Meta, Subtype: sessions.SubtypeState}); err != nil {
		return err
	}
	return blankBefore(scene, len(window))
}

func lastStep(window []sessions.Entry) int {
	for i, e := range slices.Backward(window) {
		if e.Type == sessions.Assistant {
			return i
		}
	}
	return -1
}

func blankBefore(scene *Scene, line int) error {
	in := scene.Input()
	state, changed := prompt.Blanked(in.Window, in.State, line)
	if !changed {
		return nil
	}
	return scene.Log.SetState(state)
}

// A compaction is asked for when a prompt of some tokens must fit in room. Recent
// turns stay word for word, as far as they fit in keep.
type compaction struct {
	trigger            string
	tokens, room, keep int
}

// compact replaces older turns with a summary, and reports whether it did.
func (g *Generator) compact(ctx context.Context, scene *Scene, m *prompt.Model, c compaction) (bool, error) {
	in := scene.Input()
	in.Model = *m
	cut, ok := prompt.PlanCut(in, c.keep)
	if !ok {
		return false, nil
	}
	size := min(c.room/5, 2000)
	summary, err := g.summarise(ctx, scene, m, cut, c.room, size)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case errors.As(err, new(OverBudget)), errors.As(err, new(Barred)): // which is no reason to lose history
		return false, err
	case err != nil && c.trigger == afterRefusal && !isRefusal(err): // nor is an outage
		return false, nil
	case err != nil && c.trigger == afterRefusal: // a trim could keep what was refused
		summary = prompt.DroppedSummary
	case err != nil:
		g.logger.Warn("the summariser failed, so old turns were trimmed instead", "err", err)
		summary, c.trigger = cut.Trimmed(size), "trim"
	}
	if known := m.Settings.KnownContextTokens; known > 0 {
		g.logger.Info(`a conversation was compacted before the model's context was full; "contextTokens" in agent.json can raise the limit`,
			"model", m.Name, "contextTokens", m.Settings.ContextTokens, "possible", known)
	}
	boundary := sessions.Compaction{Trigger: c.trigger, PreTokens: c.tokens, FirstKept: cut.FirstKept}
	return true, scene.Log.Compact(boundary, in.State, prompt.SummaryHeading+summary)
}

// summarise asks the first model, and then the others.
func (g *Generator) summarise(ctx context.Context, scene *Scene, first *prompt.Model, cut prompt.Cut, room, size int) (summary string, err error) {
	others := slices.DeleteFunc(slices.Clone(scene.Models), func(m prompt.Model) bool { return m.Name == first.Name })
	for _, writer := range append([]prompt.Model{*first}, others...) {
		summary, err = g.summariseWith(ctx, scene, &writer, cut, min(room, writer.Room()), size)
		if !errors.As(err, new(*model.Error)) {
			break
		}
	}
	return summary, err
}

// summariseWith folds the cut into its earlier summary, a context-full at a time.
func (g *Generator) summariseWith(ctx context.Context, scene *Scene, writer *prompt.Model, cut prompt.Cut, room, size int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, summaryTimeout)
	defer cancel()
	summary := cut.Summary
	for _, piece := range cut.Pieces(max(room-size, 64)) {
		resp, err := g.call(ctx, scene, writer, prompt.Summarise(summary, piece, size), func(string) {})
		if err != nil {
			return "", err
		}
		if resp.Filtered {
			return "", &model.Error{Failure: model.Refused, Message: "the provider's filter ended the summary"}
		}
		said, _ := prose(resp.Content.Text())
		summary = prompt.Head(strings.TrimSpace(said), size)
		if summary == "" {
			return "", &model.Error{Message: "the summary was empty"}
		}
	}
	return summary, nil
}
