// Package offline answers when no model is configured, so that the pipeline
// can be tried with no key. It does no I/O.
package offline

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
)

const introduction = "I am Parley's offline stand-in, not a language model. To connect one, run `parley setup`, " +
	"or restart with `OPENAI_API_KEY` or `ANTHROPIC_API_KEY` set, or add a model to `config/agent.json`.\n\n" +
	"Until then I can run a tool if you write its name and JSON arguments, such as " +
	"`write_file {\"path\": \"hello.txt\", \"content\": \"Hello\"}`. /tools lists them."

var toolCall = regexp.MustCompile(`(?s)^\s*([A-Za-z][\w-]*)\s*(\{.*)$`)

type provider struct{}

// New returns the offline provider.
func New() model.Provider { return provider{} }

func (provider) Generate(_ context.Context, req model.Request, onText func(string)) (model.Response, error) {
	content := req.Messages[len(req.Messages)-1].Content
	texts := content.Of(sessions.BlockText)
	results := content.Of(sessions.BlockToolResult)
	answer := introduction
	if len(texts) == 0 && len(results) > 0 || len(results) > 0 && req.NoCalls {
		answer = text.Fence("", cmp.Or(results[0].Content.Text(), "(no output)"))
	} else if len(texts) > 0 && !req.NoCalls {
		if m := toolCall.FindStringSubmatch(texts[len(texts)-1].Text); m != nil {
			call := sessions.Block{Type: sessions.BlockToolUse, Name: m[1], Input: json.RawMessage(strings.TrimSpace(m[2]))}
			return model.Response{Content: sessions.Content{call}}, nil
		}
	}
	onText(answer)
	return model.Response{Content: sessions.Text(answer)}, nil
}
