package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
)

// ConsoleLink asks for a one-time sign-in link.
const ConsoleLink control.Op[control.None, string] = "console"

// SignIn lets the operator into the console and the MCP ports.
type SignIn struct {
	Config  *config.Live
	Serving func() bool
	NewLink func() string
	People  *people.People
	// Stopped is closed when the server stops.
	Stopped <-chan struct{}
}

// Link returns an address that signs the operator in once.
func (s SignIn) Link() (string, error) {
	if !s.Serving() {
		return "", errors.New("the server is not running; start it with `parley`, which prints a link")
	}
	if !s.Config.Load().Connectors.Web.On() {
		return "", errors.New(`the console is off; switch "web" on in connectors.json`)
	}
	return s.NewLink(), nil
}

// Bridge sends the way to one of the MCP ports, and then lasts for as long as that holds.
const Bridge control.Op[BridgeRequest, Way] = "mcp/bridge"

// A BridgeRequest names the port. HasToken means that the operator's token is not needed.
type BridgeRequest struct{ Ask, HasToken bool }

// A Way is an MCP port, with a token that stands for the operator.
type Way struct{ URL, Token string }

func (s SignIn) bridge(ctx context.Context, in BridgeRequest, send func(Way) error) error {
	urls := urlsOf(s.Config.Load().Connectors)
	way, key := Way{URL: urls.MCP}, "mcp"
	if in.Ask {
		way, key = Way{URL: urls.MCPAsk}, "mcpAsk"
	}
	switch {
	case !s.Serving():
		return errors.New("the server is not running; start it with `parley serve`")
	case way.URL == "":
		return fmt.Errorf(`that MCP server is off; set "%s": {"enabled": true} in connectors.json`, key)
	case !in.HasToken:
		way.Token = s.People.LendOperator(ctx)
	}
	if err := send(way); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-s.Stopped:
	}
	return nil
}
