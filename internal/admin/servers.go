package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter/mcpclient"
)

// What `parley mcp` can ask.
const (
	ListServers  control.Op[control.None, []mcpclient.Status] = "mcp/list"
	TestServer   control.Op[string, mcpclient.Status]         = "mcp/test"
	StopServer   control.Op[string, control.None]             = "mcp/stop"
	AddServers   control.Op[NewServers, Added]                = "mcp/add"
	RemoveServer control.Op[string, control.None]             = "mcp/remove"
	// ServersProblem says why mcp.json is not in force, if it is not.
	ServersProblem control.Op[control.None, string] = "mcp/problem"

	CallbackPort control.Op[string, int] = "mcp/callback-port"
	// Login sends the address to visit, and ends when FinishLogin has been given the browser's.
	Login       control.Op[LoginRequest, string] = "mcp/login"
	FinishLogin control.Op[string, control.None] = "mcp/finish-login"
)

// A LoginRequest names a server, and where its browser is to be sent back to.
type LoginRequest struct{ Name, RedirectURL string }

// Servers adds, tests and removes MCP servers.
type Servers struct {
	Config  *config.Live
	Manager *mcpclient.Manager
}

func (s Servers) handle(mux *http.ServeMux) {
	done := control.None{}
	ListServers.Handle(mux, func(context.Context, control.None) ([]mcpclient.Status, error) {
		s.Config.Reload()
		return s.Manager.List(""), nil
	})
	ServersProblem.Handle(mux, func(context.Context, control.None) (string, error) {
		return s.Config.Problem(config.MCPFile), nil
	})
	TestServer.Handle(mux, func(ctx context.Context, name string) (mcpclient.Status, error) {
		s.Config.Reload() // the file may have been saved a moment ago
		if _, err := s.Config.Document(config.MCPFile); err != nil {
			return mcpclient.Status{}, err // or an older version would be tested
		}
		return s.Manager.Test(ctx, name)
	})
	StopServer.Handle(mux, func(ctx context.Context, name string) (control.None, error) { return done, s.Manager.Stop(ctx, name) })
	AddServers.Handle(mux, func(_ context.Context, in NewServers) (Added, error) { return s.addServers(in) })
	RemoveServer.Handle(mux, func(ctx context.Context, name string) (control.None, error) {
		return done, s.removeServer(ctx, name, "")
	})
	CallbackPort.Handle(mux, func(_ context.Context, name string) (int, error) { return s.Manager.CallbackPort(name) })
	Login.HandleStream(mux, func(ctx context.Context, in LoginRequest, send func(string) error) error {
		return s.Manager.Login(ctx, in.Name, in.RedirectURL, send)
	})
	FinishLogin.Handle(mux, func(_ context.Context, address string) (control.None, error) {
		return done, s.Manager.FinishLogin(address)
	})
}

// NewServers are entries for mcp.json, as any program writes them.
type NewServers struct {
	// Source names the JSON in errors. Name is for an entry that comes without one.
	Source, Name string
	JSON         []byte
	Replace      bool
	Version      string
	// fromForm means that no flag can be given, and that a form which was partly taken may come again.
	fromForm bool
}

// Added says which entries were taken, and why the others were not.
type Added struct{ Names, Problems []string }

func (s Servers) addServers(in NewServers) (added Added, err error) {
	entries, err := config.ReadEntries(in.Source, in.JSON)
	if err != nil {
		return added, err
	}
	if len(entries) == 1 && in.Name != "" {
		entries = map[string]json.RawMessage{in.Name: slices.Collect(maps.Values(entries))[0]}
	}
	err = s.Config.Edit(config.MCPFile, in.Version, func(doc *config.Document) error {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entry, _, err := config.ParseEntry(name, entries[name])
			saved := doc.Get(doc.ServerPath(name)...)
			switch {
			case err != nil && !strings.Contains(string(entries[name]), "${"): // it may be valid once expanded
				err = fmt.Errorf("%s: %s", name, config.WithoutPlace(err.Error())) // the place is not one in what was pasted
			case strings.TrimSpace(name) == "":
				err = errors.New("the server needs a name")
			case config.PointsAtUs(entry.URL, s.Config.Load().Connectors):
				err = fmt.Errorf("%s is Parley's own MCP server, and using it would make a loop", name)
			case saved != nil && !in.Replace && in.fromForm:
				if !bytes.Equal(saved, entries[name]) {
					err = fmt.Errorf("there is a server named %s already; choose another name, or change that one on its own page", name)
				}
			case saved != nil && !in.Replace:
				err = fmt.Errorf("%s is in mcp.json already; remove it first, or use --replace", name)
			default:
				err = config.Set(doc, entries[name], doc.ServerPath(name)...)
			}
			if err != nil {
				added.Problems = append(added.Problems, err.Error())
			} else {
				added.Names = append(added.Names, name)
			}
		}
		if len(added.Names) == 0 {
			return errors.New(strings.Join(append(added.Problems, "no server was added"), "; "))
		}
		return nil
	})
	return added, err
}

func (s Servers) removeServer(ctx context.Context, name, version string) error {
	_ = s.Manager.Stop(ctx, name) // one that is not running has nothing to stop
	address := s.Config.Load().MCP.Servers[name].URL
	err := s.Config.Edit(config.MCPFile, version, func(doc *config.Document) error {
		if !doc.Remove(doc.ServerPath(name)...) {
			return fmt.Errorf("mcp.json has no server named %q", name)
		}
		return nil
	})
	if err != nil || address == "" {
		return err
	}
	return s.Manager.Logout(ctx, address)
}
