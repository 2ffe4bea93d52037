package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const askUserName = "ask_user"

// tools are those that work on the conversation itself.
func (a *Agent) tools() []toolcenter.Tool {
	inTurn := func(c toolcenter.Caller) bool { return !c.Direct }
	return []toolcenter.Tool{
		a.delegateTool(),
		toolcenter.Typed(toolcenter.Tool{Name: askUserName, Offered: func(c toolcenter.Caller) bool { return c.Present },
			Description: "Ask the user a question and wait for the answer."}, askUser),
		toolcenter.Typed(toolcenter.Tool{Name: prompt.ReadResultTool, Risk: toolcenter.Plumbing, Listing: toolcenter.Unlisted, ReadOnly: true, Offered: inTurn,
			Description: "Read more of a tool result that was cut."}, a.readResult),
		a.groupTool(),
		a.historyTool(),
	}
}

type askInput struct {
	Question string   `json:"question"`
	Options  []string `json:"options,omitempty"`
}

func askUser(ctx context.Context, call toolcenter.Call, in askInput) (toolcenter.Result, error) {
	if strings.TrimSpace(in.Question) == "" || len(in.Options) > 10 {
		return toolcenter.Result{}, errors.New("give a question, and ten options at most")
	}
	answer, err := call.Ask(ctx, in.Question, in.Options)
	return toolcenter.Result{Text: answer}, err
}

type resultInput struct {
	ID     string `json:"id"`
	Offset int    `json:"offset,omitempty" jsonschema:"in bytes"`
}

func (a *Agent) readResult(ctx context.Context, call toolcenter.Call, in resultInput) (toolcenter.Result, error) {
	size := a.Limits().ToolResultBytes
	if t := a.turnIn(logOf(call.Caller)); t != nil {
		size = t.resultBytes()
	}
	for line, err := range a.options.Logs.Backward(logOf(call.Caller), 0) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return toolcenter.Result{}, err
		}
		i := slices.IndexFunc(line.Message.Content, func(b sessions.Block) bool { return b.Type == sessions.BlockToolResult && b.ToolUseID == in.ID })
		if i < 0 || !a.mayRead(call.Caller, line.Entry) {
			continue
		}
		whole := line.Message.Content[i].Content.Text()
		if in.Offset < 0 || in.Offset >= len(whole) {
			return toolcenter.Result{}, fmt.Errorf("the result has %d bytes", len(whole))
		}
		const footer = 100
		rest := text.Tail(whole, len(whole)-in.Offset)
		page := text.Head(rest, size-footer)
		if end := len(whole) - len(rest) + len(page); end < len(whole) {
			page += fmt.Sprintf("\n[up to byte %d of %d; go on with offset %[1]d]", end, len(whole))
		}
		return toolcenter.Result{Text: page, Personal: line.PrivateTo != ""}, nil
	}
	return toolcenter.Result{}, fmt.Errorf("there is no result with the id %q", in.ID)
}
