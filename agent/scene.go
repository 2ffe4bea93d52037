package agent

import (
	"context"
	"time"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
)

// scene is all that a model call gets of the turn.
func (t *turn) scene() *generate.Scene {
	return &generate.Scene{Caller: t.caller, Models: t.models(), Providers: t.settings.Providers, Permit: t.permit,
		Input: t.promptInput, Log: notedLog{t.journal, t}, Turn: t.scope, Show: t.show, Pause: t.pause}
}

// models lists the turn's models in order of preference.
func (t *turn) models() []prompt.Model {
	state := t.journal.state()
	if task := t.message.Task; task != nil {
		state.Model = task.Model
	}
	return t.settings.modelsFor(t.caller, t.assistant, state)
}

// resultBytes is how much of one tool result a prompt carries.
func (t *turn) resultBytes() int { return t.models()[0].ResultBytes(t.settings.Limits.ToolResultBytes) }

func (t *turn) promptInput() prompt.Input {
	options := t.agent.options
	state := t.journal.state()
	resultBytes := t.resultBytes()
	channel, _ := config.ChannelNamed(t.caller.Channel) // of someone else's connector nothing is said
	persona := prompt.Persona{Prompt: t.assistant.Prompt, Files: t.agent.files.read(t.assistant.PromptFiles, t.logger),
		Channel: channel.About, Group: t.caller.Group, Task: t.caller.Task != ""}
	if options.Instructions != nil {
		persona.Instructions = options.Instructions(t.caller)
	}
	frame := t.agent.frames.Get(persona, prompt.Toolbox{Visible: t.visibleTools(), Loaded: state.Loaded,
		Catalog: options.Tools.Catalog, CatalogBytes: t.settings.Limits.CatalogBytes, AdviceBytes: resultBytes})
	return prompt.Input{Window: t.journal.window(), State: state, Turn: t.message.Key, Person: t.caller.Person, Group: t.caller.Group,
		Outside: t.caller.Outside != "", Assistant: t.caller.Assistant, Frame: frame, ResultBytes: resultBytes, ReadFile: t.readMedia}
}

func (t *turn) readMedia(path string, limit int) []byte {
	data, _ := t.agent.options.Workspaces.Read(t.caller.Conversation, path, limit) // the model is told if there is none
	return data
}

func (t *turn) show(soFar string) {
	// Nothing shows before the message is on disk, and what was shown stays after a stop.
	if t.entry.Accepted() != nil || t.scope.Err() != nil {
		return
	}
	if soFar == "" || !t.caller.Group || !words.MayBecomeSilence(soFar) {
		t.voice.unfinished = soFar
		t.voice.emit(Event{Kind: EventText, Text: t.voice.textWith(soFar)})
	}
}

// pause lends the turn's slot to others while it waits.
func (t *turn) pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		t.entry.YieldSlot()
	}
	if !outbound.Sleep(ctx, d) {
		return context.Cause(ctx)
	}
	return t.entry.TakeSlot(ctx)
}
