package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/workspace"
)

// Access lets people and tokens in, and takes that back.
type Access struct {
	Config     *config.Live
	People     *people.People
	Store      *store.Store
	Servers    *mcpclient.Manager
	Workspaces workspace.Dir
	// Post queues a message for a chat.
	Post func(context.Context, toolcenter.Caller, agent.Reply) error
}

// A Grant gives a role to a pairing code.
type Grant struct{ To, Role string }

// A TokenRequest asks for a token. NewPerson keeps it apart from any revoked token of that name.
type TokenRequest struct {
	Name, Role string
	NewPerson  bool
	// Expires is a date or a length of time, as it was typed. Empty means never.
	Expires string
}

// A NewToken is a token, and where it can be used.
type NewToken struct {
	people.NewToken
	URLs URLs
}

// CreateToken makes a token.
func (a Access) CreateToken(ctx context.Context, in TokenRequest) (NewToken, error) {
	role, err := people.ParseRole(in.Role)
	if err != nil {
		return NewToken{}, err
	}
	wanted := store.Token{Name: in.Name, Role: string(role)}
	wanted.Expires.Time, err = expiry(in.Expires)
	if err != nil {
		return NewToken{}, err
	}
	var handOver func(identity, former string) error
	if in.NewPerson {
		handOver = func(identity, former string) error {
			return a.moveWorkspace(ctx, mcpserver.Workspace(identity), mcpserver.Workspace(former))
		}
	}
	token, err := a.People.CreateToken(ctx, wanted, handOver)
	return NewToken{token, urlsOf(a.Config.Load().Connectors)}, err
}

// expiry reads a length of time, or a date that is the token's last day.
func expiry(typed string) (time.Time, error) {
	if typed == "" {
		return time.Time{}, nil
	}
	at, dateOnly, isDate := text.ParseTime(typed, time.Local)
	if dateOnly {
		at = at.AddDate(0, 0, 1)
	}
	if length, err := text.ParseDuration(typed); err == nil && !isDate {
		at = time.Now().Add(length)
	}
	if !at.After(time.Now()) {
		return at, fmt.Errorf("%q is no time in the future; give a length such as 90d or 12h, or a date such as 2030-12-31", typed)
	}
	return at, nil
}

func (a Access) listTokens(ctx context.Context, _ control.None) ([]store.Token, error) {
	_ = a.Store.Flush(ctx) // for the last uses; a full disk is no reason not to read
	return a.Store.Tokens(ctx)
}

func (a Access) revokeToken(ctx context.Context, name string) (control.None, error) {
	return control.None{}, a.People.RevokeToken(ctx, name)
}

// moveWorkspace gives a conversation's files to another, and drops the servers that it added.
func (a Access) moveWorkspace(ctx context.Context, from, to string) error {
	err := durable.Rename(filepath.Join(string(a.Workspaces), from), filepath.Join(string(a.Workspaces), to))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return a.Servers.Forget(ctx, from)
}

// LinkPeople returns the person that the two now are, and whether they are blocked.
func (a Access) LinkPeople(ctx context.Context, refs [2]string) (store.Identity, error) {
	person, err := a.People.Link(ctx, refs[0], refs[1])
	if err != nil {
		return store.Identity{}, err
	}
	linked, err := a.People.Find(ctx, person)
	return store.Identity{Person: person, Blocked: slices.ContainsFunc(linked, func(k store.Identity) bool { return k.Blocked })}, err
}

// People lists who is waiting to be let in, and who is known.
type People struct {
	Waiting    []store.Pairing  `json:"pending"`
	Identities []store.Identity `json:"identities"`
}

// ListPeople returns those who wait, and those who are known.
func (a Access) ListPeople(ctx context.Context, _ control.None) (p People, err error) {
	p.Waiting, err = a.Store.Pairings(ctx)
	if err == nil {
		p.Identities, err = a.People.List(ctx)
	}
	return p, err
}

// ApprovePairing settles a pairing request, and returns whose it was.
func (a Access) ApprovePairing(ctx context.Context, g Grant) (identity string, err error) {
	c, err := a.settlePairing(ctx, g)
	return c.Identity, err
}

// settlePairing lets a stranger in and tells them, or turns them down if the role is "deny".
func (a Access) settlePairing(ctx context.Context, g Grant) (c toolcenter.Caller, err error) {
	var role toolcenter.Role
	if g.Role != "deny" {
		role, err = people.ParseRole(g.Role)
		if err != nil {
			return c, err
		}
	}
	c, err = a.People.SettlePairing(ctx, g.To, role)
	if err != nil || role == "" {
		return c, err
	}
	return c, a.Post(ctx, c, agent.Reply{Text: words.Welcome.In(c.Language, role, config.PlatformOf(c.Bot).Command("help"))})
}

// PairCommand is "/pair CODE [ROLE|deny]", which the buttons of a pairing request run.
func (a Access) PairCommand() agent.Command {
	return agent.Command{Name: "pair", Least: toolcenter.Owner, Run: func(ctx context.Context, owner toolcenter.Caller, args string) (string, error) {
		code, role, _ := strings.Cut(args, " ")
		ctx = store.ActingAs(ctx, owner.Identity, owner.Channel)
		c, err := a.settlePairing(ctx, Grant{code, cmp.Or(strings.TrimSpace(role), string(toolcenter.Member))})
		who := text.Code(cmp.Or(c.Name, c.Identity))
		switch {
		case err != nil && c.Identity == "":
			return "", agent.Refusal(err.Error())
		case c.Role == "":
			return words.PairingDenied.In(owner.Language, who), err
		}
		return words.PairingDone.In(owner.Language, who, c.Role), err
	}}
}

// personOf turns what someone typed for a person into their id. Nothing stays nothing.
func personOf(ctx context.Context, known *people.People, ref string) (string, error) {
	if ref == "" {
		return "", nil
	}
	found, err := known.Find(ctx, ref)
	if err != nil {
		return "", err
	}
	return found[0].Person, nil
}
