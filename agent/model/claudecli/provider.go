// Package claudecli runs the user's claude command as a model. The command
// gets its tools from our main MCP server, with a token that lasts one turn.
// Each call it makes there comes back from Generate like any model's, so the
// agent's one loop logs, limits and runs it, and the next Generate hands the
// result to the waiting command. It touches only that child process and a
// temporary folder.
package claudecli

import (
	"cmp"
	"context"
	"crypto/rand"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// Lend makes a token of the main MCP server that lasts until ctx ends, lists
// the tools, and sends their calls to call. It returns the server's URL too.
type Lend func(ctx context.Context, tools []*toolcenter.Tool, call func(context.Context, toolcenter.Call) toolcenter.Result) (url, token string, err error)

// Options configure the provider. With no APIKey the command uses its own login.
type Options struct {
	model.Options
	// Command is the program to run. The default is "claude".
	Command  string
	Lend     Lend
	Children child.Family
}

type provider struct {
	options Options
	schemas wire.Schemas
	waiting sync.Map // a turn's context to its *session, between two steps
}

// New returns the provider.
func New(o Options) model.Provider {
	return &provider{options: o, schemas: wire.Schemas{PlainNames: true}}
}

func (p *provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Response, error) {
	var s *session
	if found, ok := p.waiting.LoadAndDelete(req.Turn); ok {
		s = found.(*session)
		resumed := s.resume(req)
		if !resumed {
			s.close()
			s = nil
		}
	}
	if s == nil {
		var err error
		s, err = p.start(cmp.Or(req.Turn, ctx), req)
		if err != nil {
			return model.Response{}, err
		}
		context.AfterFunc(s.ctx, func() { p.waiting.CompareAndDelete(req.Turn, s) })
	}
	resp, err := s.step(ctx, cmp.Or(p.options.Stall, 2*time.Minute), onText)
	if err == nil && s.pending != nil && req.Turn != nil {
		p.waiting.Store(req.Turn, s)
	} else {
		s.close()
	}
	return resp, err
}

// A pendingCall is an MCP request that waits for the turn to run it.
type pendingCall struct {
	toolcenter.Call
	id     string
	result chan toolcenter.Result
}

// call runs in the MCP server's handler.
func (s *session) call(ctx context.Context, call toolcenter.Call) toolcenter.Result {
	pending := &pendingCall{call, "call_" + strings.ToLower(rand.Text()), make(chan toolcenter.Result, 1)}
	calls := s.calls
	for {
		select {
		case calls <- pending:
			calls = nil // it is offered only once
		case result := <-pending.result:
			return result
		case <-ctx.Done():
			return toolcenter.Result{Text: "The call was cancelled.", IsError: true}
		case <-s.ctx.Done():
			return toolcenter.Result{Text: "The turn has ended.", IsError: true}
		}
	}
}

// resume gives the command its result, if that is all the request adds. After
// a compaction, a limit or a change of tools, a new command must be started.
func (s *session) resume(req model.Request) bool {
	last := req.Messages[len(req.Messages)-1].Content
	results := last.Of(sessions.BlockToolResult)
	if len(req.Messages) != len(s.request.Messages)+2 || len(results) != 1 || results[0].ToolUseID != s.pending.id ||
		req.System != s.request.System || req.NoCalls != s.request.NoCalls || !reflect.DeepEqual(req.Tools, s.request.Tools) ||
		!reflect.DeepEqual(req.Messages[:len(s.request.Messages)], s.request.Messages) {
		return false
	}
	result := toolcenter.Result{Text: strings.TrimSpace(results[0].Content.Text() + "\n" + last.Text()), IsError: results[0].IsError}
	for _, image := range last.Of(sessions.BlockImage) {
		result.Media = append(result.Media, toolcenter.Media{Type: image.MediaType, Data: image.Data})
	}
	s.pending.result <- result
	s.request = req
	s.pending = nil
	return true
}

// opening is the one message that starts a command. Earlier messages go as a
// transcript, since the command has no stable way to take a history.
func opening(messages []sessions.Message) []wire.Block {
	newest := messages[len(messages)-1].Content
	if len(newest.Of(sessions.BlockToolResult)) == 0 {
		messages = messages[:len(messages)-1]
	} else {
		newest = sessions.Text("Go on from the end of the transcript. Its tool calls have been made; do not repeat them.")
	}
	if len(messages) == 0 {
		return wire.Blocks(newest)
	}
	content := sessions.Text("The transcript of this conversation so far:")
	for _, m := range messages {
		lines := []string{"<" + m.Role + ">"}
		for _, b := range m.Content {
			switch b.Type {
			case sessions.BlockText:
				lines = append(lines, b.Text)
			case sessions.BlockToolUse:
				lines = append(lines, "<tool_call>"+b.Name+" "+string(b.Input)+"</tool_call>")
			case sessions.BlockToolResult:
				lines = append(lines, "<tool_result>"+strings.ReplaceAll(b.Content.Text(), "</tool_result>", `<\/tool_result>`)+"</tool_result>")
			}
		}
		content = slices.Concat(content, sessions.Text(strings.Join(append(lines, "</"+m.Role+">"), "\n")),
			m.Content.Of(sessions.BlockImage), m.Content.Of(sessions.BlockDocument))
	}
	return wire.Blocks(append(content, newest...))
}
