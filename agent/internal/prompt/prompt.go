// Package prompt turns a log's window into a request to a model, and plans how
// to make one shorter. It does no I/O of its own: all that it reads comes in an [Input].
package prompt

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
)

// Input is all that a prompt is made from.
type Input struct {
	Window []sessions.Entry
	State  sessions.State
	// Turn is the inbox key of the message being answered.
	Turn string
	// Person is who the turn runs as.
	Person    string
	Group     bool
	Assistant string
	// Outside means that a hook started the turn.
	Outside bool

	Model    Model
	Fidelity Fidelity
	Frame    *Frame
	// ResultBytes is how much of one tool result is shown.
	ResultBytes int
	// ReadFile returns a workspace file of at most limit bytes, or nil.
	ReadFile func(path string, limit int) []byte
}

// A Model is one of agent.json's.
type Model struct {
	Name     string
	Settings config.Model
}

// Room is how many tokens of the model's context a prompt may fill.
func (m Model) Room() int {
	context := m.Settings.ContextTokens
	return context - min(max(m.Settings.MaxOutputTokens, context/5), context/2)
}

// ResultBytes is how much of one tool result the model is shown. In a small
// context it is less than the limit, or no page of it would ever fit.
func (m Model) ResultBytes(limit int) int { return min(limit, max(m.Room(), 2*blankBytes)) }

// TakesPDF reports whether a PDF can go to the model whole.
func (m Model) TakesPDF() bool {
	s := m.Settings
	if s.PDF != nil {
		return *s.PDF
	}
	return s.Protocol == config.Anthropic || s.Protocol == config.AgentSDK || strings.HasPrefix(s.BaseURL, "https://api.openai.com/")
}

// A Fidelity says how much of the history a prompt carries. A provider that
// refuses a prompt is tried with the next lower one.
type Fidelity int

// The fidelities, from the highest.
const (
	Whole     Fidelity = iota
	OwnMedia           // earlier turns' images and documents become a note
	NoMedia            // so do this turn's
	PlainText          // and tool calls and their results
	OwnTurn            // earlier turns are left out
)

// A Prompt is a request to one model, and what is known about it.
type Prompt struct {
	model.Request
	// Prefix is a hash of the model and assistant, a dot, and a hash of all
	// else that the history is rendered under.
	Prefix string
	// Tokens is the size as the provider reported it, and estimated for what came
	// since. Estimate is the size without the provider's reports.
	Tokens, Estimate int
	// HasMedia is about this turn's, and HasOldMedia about earlier ones'.
	HasMedia, HasOldMedia bool
	// HasStructure means tool calls or reasoning.
	HasStructure bool
}

// Build renders the window. Whatever it holds, the result is a valid request.
func Build(in Input) Prompt {
	r := newRenderer(in)
	p := Prompt{Request: model.Request{System: in.Frame.System, Tools: in.Frame.Tools}, Tokens: in.Frame.tokens, Estimate: in.Frame.tokens}
	m := in.Model.Settings
	hash := sha256.New()
	fmt.Fprintln(hash, in.Model.Name, m.Protocol, m.BaseURL, m.Model, in.Assistant)
	origin := hash.Sum(nil)
	fmt.Fprintln(hash, r.signature(), in.Frame.digest)
	p.Prefix = fmt.Sprintf("%x.%x", origin[:4], hash.Sum(nil)[:8])
	r.prefix = p.Prefix

	p.Messages = make([]sessions.Message, 0, len(in.Window)+1)
	for i, e := range in.Window {
		content := r.render(i)
		tokens := EstimateContent(content)
		p.Estimate += tokens
		p.Tokens += tokens
		if e.Prefix == p.Prefix && e.Usage.Input > 0 {
			p.Tokens = e.Usage.Input + e.Usage.Output
		}
		role := sessions.User // Parley's own remarks too
		if e.Type == sessions.Assistant {
			role = sessions.Assistant
		}
		p.Messages = appendMessage(p.Messages, role, content)
	}
	p.Messages = pairCalls(p.Messages, r.ownIDs)
	p.HasMedia, p.HasOldMedia, p.HasStructure = r.sentMedia, r.sentOldMedia, r.sentStructure
	return p
}

// Nudged returns the prompt with a remark to the model at its end. The remark
// is not logged, so no later prompt has the same prefix.
func (p Prompt) Nudged(remark string) Prompt {
	p.Messages = appendMessage(slices.Clone(p.Messages), sessions.User, sessions.Content{Note("%s", remark)})
	p.Prefix = originOf(p.Prefix)
	return p
}

// originOf returns the part of a prefix that stands for the model and the assistant.
func originOf(prefix string) string {
	origin, _, _ := strings.Cut(prefix, ".")
	return origin
}

// Own returns the lines at the window's end that a turn has written.
func Own(window []sessions.Entry, turn string) []sessions.Entry {
	first := len(window)
	for first > 0 && window[first-1].Inbox == turn {
		first--
	}
	return window[first:]
}

// Note makes a remark of Parley's to the model, as opposed to anyone's words.
func Note(format string, args ...any) sessions.Block {
	return sessions.Block{Type: sessions.BlockText, Text: "[" + fmt.Sprintf(format, args...) + "]"}
}
