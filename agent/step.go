package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A draft is a message of the model, before it is checked and logged.
type draft struct {
	sessions.Entry
	cut, filtered bool
}

// step gets the model's next message, logs it, and returns the calls to run.
// At a limit it is an answer without tools. Calls that cannot be run get their
// results here, so the model is asked again.
func (t *turn) step(ctx context.Context) (sessions.Content, error) {
	var nudge string
	for askedAgain := false; ; {
		limit := t.limitReached()
		if limit != "" {
			nudge = "You have reached the limit of " + limit + ". Use no more tools; tell the user what you have so far."
		}
		d, err := t.generate(ctx, nudge, limit != "")
		if err != nil {
			return nil, err
		}
		t.steps++
		content, lostCall := withoutLeaks(d.Message.Content)
		lostCall = lostCall && limit == "" && !d.filtered
		content, results := t.vetCalls(ctx, content, d.cut, limit != "" || d.filtered)
		said, calls := content.Text(), content.Of(sessions.BlockToolUse)
		if lostCall || said == "" && len(calls) == 0 {
			switch {
			case limit != "":
				return nil, refusal(t.caller, words.Runaway, limit)
			case askedAgain && lostCall:
				return nil, refusal(t.caller, words.ModelGarbled)
			case askedAgain:
				return nil, refusal(t.caller, words.ModelSilent)
			case lostCall:
				nudge = "Your last reply spelt out a tool call as text, so it was neither run nor shown. Make a real tool call, or answer without one."
			default:
				nudge = "Your last reply was empty. Answer the user now."
			}
			askedAgain = true
			continue
		}
		d.Message.Content = content
		lines := append([]sessions.Entry{d.Entry}, results...)
		t.say(said)
		if remark := t.whyIncomplete(d, limit); remark != "" && len(calls) == 0 {
			t.say(remark)
			lines = append(lines, noticeEntry(remark))
		}
		if err := t.append(lines...); err != nil {
			return nil, err
		}
		if open := t.openCalls(); len(open) > 0 || len(calls) == 0 {
			return open, nil
		}
		nudge = ""
	}
}

// whyIncomplete returns the remark that follows an answer which is not whole.
func (t *turn) whyIncomplete(d draft, limit string) string {
	switch language := t.caller.Language; {
	case limit != "":
		return "(" + words.Runaway.In(language, limit) + ")"
	case d.filtered:
		return words.Filtered.In(language)
	case d.cut:
		return words.CutShort.In(language)
	}
	return ""
}

func noticeEntry(remark string) sessions.Entry {
	return sessions.Entry{Type: sessions.System, Subtype: sessions.SubtypeNotice, Message: sessions.Message{Content: sessions.Text(remark)}}
}

// vetCalls makes a message's calls fit to store, and returns results for those that must not run.
func (t *turn) vetCalls(ctx context.Context, content sessions.Content, cut, noCalls bool) (kept sessions.Content, results []sessions.Entry) {
	ids := map[string]bool{"": true}
	for _, e := range t.log.Window() {
		for _, b := range e.Message.Content {
			ids[b.ID] = true
		}
	}
	for i, b := range content {
		if b.Type != sessions.BlockToolUse {
			kept = append(kept, b)
			continue
		}
		if noCalls {
			continue
		}
		if ids[b.ID] {
			b.ID = "call_" + newKey()
		}
		ids[b.ID] = true
		var problem string
		b.Input, problem = vetInput(b.Input, cut && i == len(content)-1, t.settings.Limits.JSONDepth)
		if problem != "" {
			refused := t.options.Tools.Call(ctx, toolcenter.Call{Name: b.Name, Input: b.Input, Caller: t.caller, Unreadable: problem})
			results = append(results, resultEntry(b.ID, refused.Text, true))
		}
		kept = append(kept, b)
	}
	return kept, results
}

func vetInput(input json.RawMessage, cut bool, maxDepth int) (_ json.RawMessage, problem string) {
	var twiceEncoded string
	if json.Unmarshal(input, &twiceEncoded) == nil {
		input = json.RawMessage(twiceEncoded)
	}
	none := json.RawMessage("{}")
	var compact bytes.Buffer
	switch {
	case text.JSONDepth(input) > maxDepth:
		return none, fmt.Sprintf("its arguments nest deeper than the limit of %d (limits.jsonDepth).", maxDepth)
	case isObject(input) && json.Compact(&compact, input) == nil && (!cut || compact.Len() > len(none)):
		return bytes.ToValidUTF8(compact.Bytes(), []byte("\ufffd")), ""
	case cut:
		return none, "its arguments were cut off by the output limit. Do it in smaller pieces."
	case len(bytes.TrimSpace(input)) == 0:
		return none, ""
	}
	return none, "its arguments are not a valid JSON object: " + text.Line(string(input), 200)
}

// generate gets one message from the first of the assistant's models that can give it.
func (t *turn) generate(ctx context.Context, nudge string, noCalls bool) (d draft, err error) {
	if err := cmp.Or(t.refreshRole(ctx), t.takeSlot(ctx)); err != nil {
		return d, err
	}
	err = t.throughOutages(ctx, func(name string) error {
		d, err = t.generateWith(ctx, name, nudge, noCalls)
		return err
	})
	var failure *model.Error
	if !errors.As(err, &failure) {
		return d, err
	}
	// If this turn is taken by itself, the history is to blame: it trips a content
	// filter, or is too long in words that we do not know.
	if name := t.models()[0]; failure.Failure == model.Refused && len(turnStarts(t.log.Window())) > 1 {
		tokens, before := t.estimatePrompt(name), t.fidelity[name]
		t.fidelity[name] = ownTurn
		d, err = t.generateWith(ctx, name, nudge, noCalls)
		t.fidelity[name] = before
		if err == nil {
			_, err = t.compact(ctx, name, afterRefusal, tokens, min(t.room(name), tokens/2), 0)
		}
		if !errors.As(err, new(*model.Error)) {
			return d, err
		}
	}
	return draft{}, t.explain(failure)
}

var denials = map[model.Cause]words.Phrase{model.WrongKey: words.ModelKey, model.NoCredit: words.ModelCredit, model.UnknownModel: words.ModelUnknown}

// explain words a model's failure for the person.
func (t *turn) explain(failure *model.Error) error {
	detail := text.Code(t.options.Redact(failure.Error()))
	switch failure.Failure {
	case model.Overflow:
		return rejection{refusal(t.caller, words.ModelOverflow)}
	case model.Refused:
		return rejection{refusal(t.caller, words.ModelRefused, detail)}
	case model.Transient:
		return refusal(t.caller, words.ModelDown, detail)
	case model.Denied:
	}
	// A provider's words can name the account or hold part of a key.
	if failure.Status != 0 || failure.Cause != "" {
		detail = fmt.Sprintf("HTTP %d", cmp.Or(failure.Status, http.StatusOK))
	}
	return refusal(t.caller, cmp.Or(denials[failure.Cause], words.ModelDenied), detail)
}

// generateWith asks one model, making the prompt shorter or plainer for as
// long as that might help.
func (t *turn) generateWith(ctx context.Context, name, nudge string, noCalls bool) (draft, error) {
	const maxOverflows = 3
	room, overflows, toolless := t.room(name), 0, false
	for f := t.fidelity[name]; ; {
		p := t.buildPrompt(name, f)
		if p.tokens > room {
			before := p.prefix
			if err := t.shrink(ctx, name, p, room); err != nil {
				return draft{}, err
			}
			p = t.buildPrompt(name, f)
			if overflows > 0 && p.prefix == before {
				return draft{}, &model.Error{Failure: model.Overflow, Message: "the request cannot be made shorter"}
			}
		}
		p.NoCalls = noCalls
		if toolless {
			p.Tools, p.System = nil, t.systemPrompt(toollessPrompt)
		}
		if nudge != "" {
			p.Messages = appendMessage(slices.Clone(p.Messages), sessions.User, sessions.Content{note("%s", nudge)})
			p.prefix = originOf(p.prefix) // the nudge is not logged, so no later prompt is the same
		}
		resp, err := t.callModel(ctx, name, p, func(soFar string) { t.showSoFar(name, soFar) })
		var failure *model.Error
		switch {
		case err == nil:
			t.fidelity[name] = f
			entry := sessions.Entry{Type: sessions.Assistant, Message: sessions.Message{Content: resp.Content}, Model: name, Prefix: p.prefix, Usage: resp.Usage}
			return draft{entry, resp.Cut, resp.Filtered}, nil
		case !errors.As(err, &failure):
		case failure.Cause == model.NoTools && !toolless:
			toolless = true
			continue
		case failure.Cause != "": // no other prompt would do better
		case failure.Failure == model.Overflow && overflows < maxOverflows:
			overflows++
			room = min(room, p.tokens) / 2
			continue
		// Some servers answer 500, or 404, to a picture they cannot take.
		case (p.hasMedia || p.hasOldMedia) && (failure.Failure != model.Transient || failure.Status == 500 && t.failures[name] > 0):
			f = noMedia
			if p.hasMedia && p.hasOldMedia {
				f = ownMedia
			}
			continue
		case p.hasStructure && (failure.Failure == model.Refused || failure.Status == 500 && t.failures[name] == maxAttempts-1):
			f = plainText
			continue
		}
		return draft{}, err
	}
}

// showSoFar previews a reply. Reasoning whose tag the chat template opened is
// known only at its end, so a model that has done that is held back until then.
func (t *turn) showSoFar(name, soFar string) {
	shown, closed := withoutThinking(soFar), strings.Contains(soFar, "</think>")
	if closed && shown != soFar && !strings.Contains(soFar, "<think>") {
		t.thinksFirst.Store(name, true)
	}
	if _, wait := t.thinksFirst.Load(name); wait && (!closed || shown == soFar) {
		return
	}
	shown, _ = cutOutsideCode(shown, callMarkupBegun)
	if shown != "" && (!t.caller.Group || !mayBecomeSilence(shown)) {
		t.emit(Event{Kind: EventText, Text: t.textWith(shown)})
	}
}

// callModel makes one attempt, within the caller's budget, and charges for it.
func (t *turn) callModel(ctx context.Context, name string, p prompt, onText func(string)) (model.Response, error) {
	if err := t.checkBudget(ctx); err != nil {
		return model.Response{}, err
	}
	streamed := ""
	resp, err := t.settings.Providers[name].Generate(ctx, p.Request, func(soFar string) {
		streamed = soFar
		onText(soFar)
	})
	if t.options.Called != nil && ctx.Err() == nil {
		t.options.Called(name, err)
	}
	usage := resp.Usage
	if usage == (sessions.Usage{}) && !resp.Prepaid && (err == nil || streamed != "" || ctx.Err() != nil) { // work was done, but not reported
		usage = sessions.Usage{Input: p.tokens, Output: max(estimate(streamed), estimateContent(resp.Content))}
	}
	if usage != (sessions.Usage{}) {
		t.charge(name, usage)
	}
	if err != nil && ctx.Err() == nil {
		t.logger.Warn("a model call failed", "model", name, "err", err)
	}
	return resp, err
}
