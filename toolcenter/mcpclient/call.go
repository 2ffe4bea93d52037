package mcpclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

// An activeCall is a request on its way. It travels in the request's context.
type activeCall struct {
	toolcenter.Call
	ctx   context.Context
	token string
	// pause stops the call's clock while a person is asked.
	pause func() (resume func())
	// The HTTP transport says whether the request may have been acted on, and why it failed.
	mayHaveRun atomic.Bool
	cause      atomic.Pointer[error]
}

type callKey struct{}

func callIn(ctx context.Context) *activeCall {
	call, _ := ctx.Value(callKey{}).(*activeCall)
	return call
}

// stuckAfter is how long a cancelled request has to return.
const stuckAfter = 3 * time.Second

var errSlow = errors.New("timeout")

// request runs do on a connection. It is repeated, once and on a new
// connection, only if the server certainly did not act on it.
func (s *server) request(ctx context.Context, call toolcenter.Call, do func(context.Context, *mcp.ClientSession, *activeCall) error) (err error) {
	if s.settings.KeepRunning {
		s.keepRunning() // it may have been stopped by hand
	}
	for range 2 {
		again := false
		err = s.use(ctx, call.Turn, func(c *connection) (err error) {
			again, err = c.request(ctx, call, do)
			return err
		})
		if !again {
			break
		}
	}
	return err
}

func (c *connection) request(outer context.Context, call toolcenter.Call, do func(context.Context, *mcp.ClientSession, *activeCall) error) (again bool, err error) {
	if c.ctx.Err() != nil {
		return true, errors.New("the server has gone away")
	}
	ctx, cancel := context.WithCancelCause(outer)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(nil) })()
	limit := seconds(c.settings.TimeoutSeconds)
	clock := time.AfterFunc(limit, func() { cancel(errSlow) })
	defer clock.Stop()
	active := &activeCall{Call: call, ctx: ctx, token: rand.Text(), pause: func() func() {
		clock.Stop()
		return func() { clock.Reset(limit) }
	}}
	active.mayHaveRun.Store(c.settings.Transport == config.Stdio)
	c.calls.Store(active.token, active)
	defer c.calls.Delete(active.token)

	// A write to a server that has stopped reading ends only with the connection.
	running, finished := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() {
		if outbound.Sleep(running, stuckAfter) {
			c.cancel()
		}
	})
	err = do(context.WithValue(ctx, callKey{}, active), c.session, active)
	finished()
	var refusal *jsonrpc.Error
	switch cause := active.cause.Load(); {
	case err == nil, outer.Err() != nil:
		return false, err
	case errors.Is(context.Cause(ctx), errSlow):
		return false, fmt.Errorf("it timed out after %v (timeoutSeconds), and may have had some effect", limit)
	case cause != nil && !errors.As(*cause, new(unreachable)):
		return false, *cause
	case !active.mayHaveRun.Load():
		c.cancel()
		return true, errors.New("the server did not take the request: " + outbound.Explain(err))
	case cause == nil && c.ctx.Err() == nil && errors.As(err, &refusal) && !errors.Is(err, mcp.ErrConnectionClosed):
		return false, fmt.Errorf("the server answered: %s%s", text.Clip(err.Error(), 2000), refusalDetails(refusal))
	}
	return false, fmt.Errorf("the server's answer was lost or could not be read (%s), so the outcome is unknown; the call was not repeated", text.Line(outbound.Explain(err), 200))
}

func (s *server) caller(name string) func(context.Context, toolcenter.Call) (toolcenter.Result, error) {
	return func(ctx context.Context, call toolcenter.Call) (result toolcenter.Result, err error) {
		err = s.request(ctx, call, func(ctx context.Context, session *mcp.ClientSession, active *activeCall) error {
			params := &mcp.CallToolParams{Name: name, Arguments: call.Input}
			params.SetProgressToken(active.token)
			reply, err := session.CallTool(ctx, params)
			if err == nil {
				result = convert(ctx, reply)
			}
			return err
		})
		return result, err
	}
}

func (c *connection) progress(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
	p := req.Params
	if call, ok := c.calls.Load(fmt.Sprint(p.ProgressToken)); ok {
		count := fmt.Sprint(p.Progress)
		if p.Total > 0 {
			count += fmt.Sprint("/", p.Total)
		}
		call.(*activeCall).Progress(cmp.Or(text.Line(p.Message, 200), count))
	}
}

type listResourcesInput struct {
	Cursor string `json:"cursor,omitempty"`
}

type readResourceInput struct {
	URI string `json:"uri"`
}

func (s *server) resourceTools() []toolcenter.Tool {
	return []toolcenter.Tool{
		toolcenter.Typed(toolcenter.Tool{Name: "list_resources", Description: "List this server's resources.", ReadOnly: true}, s.listResources),
		toolcenter.Typed(toolcenter.Tool{Name: "read_resource", Description: "Read one of this server's resources by URI.", ReadOnly: true}, s.readResource),
	}
}

func (s *server) listResources(ctx context.Context, call toolcenter.Call, in listResourcesInput) (toolcenter.Result, error) {
	var lines []string
	err := s.request(ctx, call, func(ctx context.Context, session *mcp.ClientSession, _ *activeCall) error {
		page, err := session.ListResources(ctx, &mcp.ListResourcesParams{Cursor: in.Cursor})
		if err != nil {
			return err
		}
		for _, r := range page.Resources {
			lines = append(lines, r.URI+"  "+text.Line(r.Name+" "+r.Description, 200))
		}
		if page.NextCursor != "" {
			lines = append(lines, fmt.Sprintf("[more with cursor %q]", page.NextCursor))
		} else if templates, err := session.ListResourceTemplates(ctx, nil); err == nil { // many servers have none
			for _, t := range templates.ResourceTemplates {
				lines = append(lines, t.URITemplate+"  "+text.Line("(template) "+t.Name+" "+t.Description, 200))
			}
		}
		return nil
	})
	return toolcenter.Result{Text: cmp.Or(strings.Join(lines, "\n"), "The server has no resources.")}, err
}

func (s *server) readResource(ctx context.Context, call toolcenter.Call, in readResourceInput) (result toolcenter.Result, err error) {
	err = s.request(ctx, call, func(ctx context.Context, session *mcp.ClientSession, _ *activeCall) error {
		reply, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: in.URI})
		if err != nil {
			return err
		}
		var texts []string
		for _, r := range reply.Contents {
			texts = addResource(ctx, &result, texts, r)
		}
		result.Text = strings.Join(texts, "\n")
		return nil
	})
	return result, err
}
