package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// A Question waits for a person. It lives in memory only, so a restart leaves
// nothing that could be approved by accident.
type Question struct {
	ID        string            `json:"id"`
	Requester toolcenter.Caller `json:"requester"`
	// ForOwners means that any owner answers; otherwise only the requester
	// does, in the conversation where it was asked.
	ForOwners bool   `json:"forOwners"`
	Tool      string `json:"tool"`
	// Input is set if leave is asked to run Tool with it. Otherwise the
	// question is Text, with Options to choose from.
	Input   json.RawMessage `json:"input,omitempty"`
	Text    string          `json:"text,omitempty"`
	Options []string        `json:"options,omitempty"`
	Expires time.Time       `json:"expires"`
	// Subject is what Tool would act on, where Input gives only its id.
	Subject string `json:"subject,omitempty"`
}

func questionOf(q *turns.Question) Question {
	return Question{ID: q.ID, Requester: q.Caller, ForOwners: q.ForOwners, Tool: q.Tool, Input: q.Input,
		Text: q.Text, Options: q.Options, Expires: q.Expires, Subject: q.Subject}
}

// Markdown words the question, with the exact tool and arguments.
func (q Question) Markdown(language string) string { return q.markdownFor("", language) }

// markdownFor names commands as people type them to a bot.
func (q Question) markdownFor(bot, language string) string {
	if q.Input == nil {
		var options strings.Builder
		for i, option := range q.Options {
			fmt.Fprintf(&options, "\n%d. %s", i+1, text.Line(option, 200))
		}
		return strings.TrimSpace(q.Text + "\n" + options.String())
	}
	arguments := text.Fence("json", q.Arguments())
	if !q.ForOwners {
		return config.Hint(bot, words.AskConfirm).In(language, text.Code(q.Tool), arguments, q.ID)
	}
	return config.Hint(bot, words.AskOwner).In(language, text.Code(q.Requester.Name+" ("+q.Requester.Identity+")"), text.Code(q.Tool), arguments, q.ID)
}

// Arguments returns Input indented, then any Subject, with the characters that
// could hide or reorder text written as escapes.
func (q Question) Arguments() string {
	var indented bytes.Buffer
	_ = json.Indent(&indented, q.Input, "", "  ") // the center has validated it
	if q.Subject != "" {
		indented.WriteString("\n\n" + q.Subject)
	}
	var shown strings.Builder
	for _, r := range indented.String() {
		if r == '\n' || unicode.IsPrint(r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}

// Buttons returns the ways to answer with one press.
func (q Question) Buttons(language string) (buttons []Button) {
	if q.Input != nil {
		return []Button{{Label: words.Approve.In(language), Command: "/approve " + q.ID}, {Label: words.Deny.In(language), Command: "/deny " + q.ID}}
	}
	for i, option := range q.Options {
		buttons = append(buttons, Button{Label: text.Line(option, 60), Command: fmt.Sprintf("/answer %s %d", q.ID, i+1)})
	}
	return buttons
}
