package claudecli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const (
	serverName = "parley"
	toolPrefix = "mcp__" + serverName + "__"
	// catchUp is how long a call waits for the output that led to it.
	catchUp = 500 * time.Millisecond
)

// A session is one run of the command.
type session struct {
	ctx     context.Context
	cancel  context.CancelFunc
	ended   chan struct{}
	request model.Request
	tools   []*toolcenter.Tool // those lent to it
	stderr  child.Output
	lines   chan line // closed at the end of the output
	calls   chan *pendingCall
	pending *pendingCall
	steps   int
}

// A line is one of the command's output.
type line struct {
	Type, Subtype string
	Event         json.RawMessage
	Servers       []struct{ Name, Status string } `json:"mcp_servers"`
	IsError       bool                            `json:"is_error"`
	Result        string
	Errors        []string
	Reason        string `json:"terminal_reason"`
	Status        int    `json:"api_error_status"`
	// Cost is that of the whole run.
	Cost json.RawMessage `json:"total_cost_usd"`
}

func denied(format string, args ...any) error {
	return &model.Error{Failure: model.Denied, Message: fmt.Sprintf(format, args...)}
}

func (p *provider) start(turn context.Context, req model.Request) (_ *session, err error) {
	s := &session{request: req, ended: make(chan struct{}), lines: make(chan line), calls: make(chan *pendingCall)}
	s.stderr.Tail = 2000
	s.ctx, s.cancel = context.WithCancel(turn)
	dir, err := os.MkdirTemp("", "parley-claude")
	defer func() {
		if err != nil {
			s.cancel()
			_ = os.RemoveAll(dir)
			err = denied("%v", err)
		}
	}()
	if err != nil {
		return nil, err
	}
	cmd, err := p.command(s, dir)
	if err != nil {
		return nil, err
	}
	message, err := json.Marshal(opening(req.Messages))
	if err != nil {
		return nil, err
	}
	// client_composed keeps @/path and /commands in the text from being acted on.
	cmd.Stdin = bytes.NewReader(fmt.Appendf(nil, `{"type":"user","client_composed":true,"message":{"role":"user","content":%s}}`+"\n", message))
	output, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	cmd.Stdout = sink
	cmd.Stderr = &s.stderr
	process, err := p.options.Children.Start(cmd)
	if err != nil {
		return nil, errors.Join(fmt.Errorf(`the claude command cannot be run; install it, or set "command" in agent.json: %w`, err), output.Close())
	}
	go func() {
		defer close(s.ended)
		defer context.AfterFunc(s.ctx, func() { process.Stop(0) })()
		s.read(output)
		_ = process.Wait(s.ctx) // only the output says how it went
		close(s.lines)
		_ = output.Close()
		_ = os.RemoveAll(dir)
	}()
	return s, nil
}

func (p *provider) command(s *session, dir string) (*exec.Cmd, error) {
	o := p.options
	req := s.request
	env := child.Env()
	if o.APIKey == "" { // it uses its own login
		env = child.Env("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR")
	}
	env = append(env, "TMPDIR="+dir, "CLAUDE_CODE_MAX_RETRIES=0", "MCP_TOOL_TIMEOUT=86400000", "MAX_MCP_OUTPUT_TOKENS=1000000", "ENABLE_TOOL_SEARCH=false")
	for _, off := range []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_ATTACHMENTS", "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY", "DISABLE_AUTO_COMPACT", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"} {
		env = append(env, off+"=1")
	}
	servers := ""
	if !req.NoCalls && len(req.Tools) > 0 {
		for _, t := range p.schemas.Adapt(req.Tools) {
			s.tools = append(s.tools, &toolcenter.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema})
		}
		url, token, err := o.Lend(s.ctx, s.tools, s.call)
		if err != nil {
			return nil, err
		}
		servers = fmt.Sprintf(`%q:{"type":"http","url":%q,"headers":{"Authorization":"Bearer ${PARLEY_TURN_TOKEN}"}}`, serverName, url)
		env = append(env, "PARLEY_TURN_TOKEN="+token)
	}
	work := filepath.Join(dir, "work")
	config := filepath.Join(dir, "mcp.json")
	system := filepath.Join(dir, "system.txt")
	args := []string{"-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json", "--include-partial-messages",
		"--mcp-config", config, "--strict-mcp-config", "--tools", "", "--allowedTools", toolPrefix + "*", "--permission-mode", "dontAsk",
		"--setting-sources", "", "--disable-slash-commands", "--system-prompt-file", system, "--max-turns", "200", "--no-session-persistence"}
	if o.Model != "" {
		args = append(args, "--model", o.Model)
	}
	if o.APIKey != "" {
		env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, "XDG_") })
		args = append(args, "--bare")
		env = append(env, "ANTHROPIC_API_KEY="+o.APIKey, "HOME="+dir, "USERPROFILE="+dir)
	}
	if o.BaseURL != "" {
		env = append(env, "ANTHROPIC_BASE_URL="+strings.TrimSuffix(o.BaseURL, "/v1"))
	}
	cmd := exec.Command(cmp.Or(o.Command, "claude"), args...)
	cmd.Env = env
	cmd.Dir = work
	return cmd, errors.Join(os.Mkdir(work, 0o700), os.WriteFile(system, []byte(req.System), 0o600),
		os.WriteFile(config, []byte(`{"mcpServers":{`+servers+`}}`), 0o600))
}

func (s *session) read(output io.Reader) {
	scanner := bufio.NewScanner(output)
	scanner.Buffer(nil, 64<<20)
	for scanner.Scan() {
		var l line
		_ = json.Unmarshal(scanner.Bytes(), &l) // a line of another shape only shows that it is alive
		select {
		case s.lines <- l:
		case <-s.ctx.Done():
			return
		}
	}
}

// close ends the command and its token, and waits.
func (s *session) close() {
	s.cancel()
	<-s.ended
}

// step follows the command until it calls a tool or ends.
func (s *session) step(ctx context.Context, stall time.Duration, onText func(string)) (resp model.Response, err error) {
	s.steps++
	resp.Bill.Continued = s.steps > 1
	said := "" // in earlier messages of this step
	message := &wire.Message{}
	message.OnText = func(soFar string) { onText(said + soFar) }
	finish := func(fallback string) model.Response {
		if whole := cmp.Or(strings.TrimSpace(said+message.Text()), fallback); whole != "" {
			resp.Content = sessions.Text(whole)
		}
		u := message.Usage()
		resp.Cut = message.Cut()
		resp.Filtered = message.Filtered()
		resp.Usage = sessions.Usage{Input: resp.Usage.Input + u.Input, Output: resp.Usage.Output + u.Output, Cached: resp.Usage.Cached + u.Cached}
		resp.Bill.CacheWrites += message.Bill().CacheWrites
		resp.Bill.Model = cmp.Or(message.Model(), resp.Bill.Model)
		return resp
	}
	silence := time.NewTimer(stall)
	defer silence.Stop()
	calls := s.calls
	timeout := stall
	for s.pending == nil || !message.Ended() {
		select {
		case <-ctx.Done():
			return finish(""), context.Cause(ctx)
		case s.pending = <-calls:
			calls = nil
			timeout = catchUp
		case <-silence.C:
			if s.pending == nil {
				return finish(""), &model.Error{Message: "the claude command stopped responding"}
			}
			_ = message.Add([]byte(`{"type":"message_stop"}`))
		case l, open := <-s.lines:
			if !open {
				return finish(""), denied("the claude command ended with no answer: %s", text.Line(s.stderr.String(), 300))
			}
			if bytes.Contains(l.Event[:min(len(l.Event), 40)], []byte(`"message_start"`)) {
				finish("")
				if message.Text() != "" {
					said += message.Text() + "\n\n"
				}
				message = &wire.Message{OnText: message.OnText}
			}
			err := l.check(message)
			if err != nil || l.Type == "result" {
				s.pending = nil
				resp.Bill.Dollars, _ = wire.Figure(l.Cost)
				resp.Bill.Stated = resp.Bill.Dollars > 0 // zero is also what it says when it does not know
				return finish(l.Result), err
			}
			if stray := s.strayCalls(message); len(stray) > 0 {
				resp = finish("")
				resp.Content = append(resp.Content, stray...)
				return resp, nil
			}
		}
		silence.Reset(timeout)
	}
	resp = finish("")
	resp.Prepaid = resp.Usage == sessions.Usage{} && s.steps > 1 // a further call of the last message
	resp.Content = append(resp.Content, sessions.Block{Type: sessions.BlockToolUse, ID: s.pending.id, Name: s.pending.Name, Input: s.pending.Input})
	return resp, nil
}

// strayCalls returns a finished message's calls that will never reach our MCP
// server. The command would refuse them itself and ask the model again, outside
// the turn's limits and budget.
func (s *session) strayCalls(message *wire.Message) (stray sessions.Content) {
	if s.pending != nil || !message.Ended() {
		return nil
	}
	resp, _ := message.Response() // the result line reports a failure
	for _, call := range resp.Content.Of(sessions.BlockToolUse) {
		name, ours := strings.CutPrefix(call.Name, toolPrefix)
		lent := ours && slices.ContainsFunc(s.tools, func(t *toolcenter.Tool) bool { return t.Name == name })
		call.Name = name
		if !lent || !json.Valid(call.Input) {
			stray = append(stray, call)
		}
	}
	return stray
}

// check feeds a line to the message, and returns the failure that it reports, if any.
func (l line) check(message *wire.Message) error {
	switch {
	case l.Type == "stream_event" && len(l.Event) > 0:
		_ = message.Add(l.Event) // the result line reports a failure
	case l.Type == "system" && l.Subtype == "init":
		for _, server := range l.Servers {
			if server.Status != "connected" { // it would answer, but without tools
				return &model.Error{Message: "the claude command could not connect to our MCP server: " + server.Status}
			}
		}
	case l.Type != "result" || !l.IsError:
	case l.Reason == "prompt_too_long":
		return &model.Error{Failure: model.Overflow, Message: "the prompt is too long"}
	case l.Status == 0 && strings.Contains(l.Result, "/login"):
		return denied("the claude command is not logged in")
	default:
		return wire.Classify(l.Status, nil, []byte(cmp.Or(l.Result, strings.Join(l.Errors, "; "), l.Subtype)))
	}
	return nil
}
