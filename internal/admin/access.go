package admin

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/toolcenter"
)

// A Grant gives a role to a pairing code.
type Grant struct{ To, Role string }

// A TokenRequest asks for a token. NewPerson keeps it apart from any revoked token of that name.
type TokenRequest struct {
	Name, Role string
	NewPerson  bool
}

// A NewToken is a token, and where it can be used.
type NewToken struct {
	people.NewToken
	URLs URLs
}

func (a *App) createToken(ctx context.Context, in TokenRequest) (NewToken, error) {
	role, err := people.ParseRole(in.Role)
	if err != nil {
		return NewToken{}, err
	}
	var handOver func(identity, former string) error
	if in.NewPerson {
		handOver = func(identity, former string) error {
			return a.moveWorkspace(ctx, mcpserver.Workspace(identity), mcpserver.Workspace(former))
		}
	}
	token, err := a.people.CreateToken(ctx, in.Name, role, handOver)
	return NewToken{token, a.urls()}, err
}

// moveWorkspace gives a conversation's files to another, and drops the servers that it added.
func (a *App) moveWorkspace(ctx context.Context, from, to string) error {
	err := durable.Rename(filepath.Join(string(a.workspaces), from), filepath.Join(string(a.workspaces), to))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return a.servers.Forget(ctx, from)
}

// linkPeople returns the person that the two now are, and whether they are blocked.
func (a *App) linkPeople(ctx context.Context, refs [2]string) (store.Identity, error) {
	person, err := a.people.Link(ctx, refs[0], refs[1])
	if err != nil {
		return store.Identity{}, err
	}
	linked, err := a.people.Find(ctx, person)
	return store.Identity{Person: person, Blocked: slices.ContainsFunc(linked, func(k store.Identity) bool { return k.Blocked })}, err
}

// People lists who is waiting to be let in, and who is known.
type People struct {
	Waiting    []store.Pairing  `json:"pending"`
	Identities []store.Identity `json:"identities"`
}

func (a *App) listPeople(ctx context.Context, _ control.None) (p People, err error) {
	if p.Waiting, err = a.store.Pairings(ctx); err == nil {
		p.Identities, err = a.people.List(ctx)
	}
	return p, err
}

func (a *App) approvePairing(ctx context.Context, g Grant) (identity string, err error) {
	c, err := a.settlePairing(ctx, g)
	return c.Identity, err
}

// settlePairing lets a stranger in and tells them, or turns them down if the role is "deny".
func (a *App) settlePairing(ctx context.Context, g Grant) (c toolcenter.Caller, err error) {
	var role toolcenter.Role
	if g.Role != "deny" {
		if role, err = people.ParseRole(g.Role); err != nil {
			return c, err
		}
	}
	if c, err = a.people.SettlePairing(ctx, g.To, role); err != nil || role == "" {
		return c, err
	}
	return c, a.agent.Post(ctx, c, agent.Reply{Text: words.Welcome.In(c.Language, role)})
}

// pairCommand is "/pair CODE [ROLE|deny]", which the buttons of a pairing request run.
func (a *App) pairCommand() agent.Command {
	return agent.Command{Name: "pair", Least: toolcenter.Owner, Run: func(ctx context.Context, owner toolcenter.Caller, args string) (string, error) {
		code, role, _ := strings.Cut(args, " ")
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

func (a *App) listQuestions(ctx context.Context, watch bool, send func(agent.Question) error) error {
	var changed <-chan struct{}
	if watch {
		var stop func()
		changed, stop = a.agent.WatchQuestions()
		defer stop()
		if err := send(agent.Question{}); err != nil { // says that we are listening
			return err
		}
	}
	for sent := map[string]bool{}; ; {
		open := map[string]bool{}
		for _, q := range a.agent.Questions() {
			if open[q.ID] = true; q.ForOwners && !sent[q.ID] {
				if err := send(q); err != nil {
					return err
				}
			}
		}
		if sent = open; !watch {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-a.ctx.Done():
			return errors.New("the server has stopped")
		}
	}
}

// answerQuestion runs "/approve ID" or "/deny ID" as the operator.
func (a *App) answerQuestion(ctx context.Context, command string) (string, error) {
	operator, err := a.people.Local(ctx)
	if err != nil {
		return "", err
	}
	return a.agent.Command(ctx, operator, command)
}

// personOf turns what someone typed for a person into their id. Nothing stays nothing.
func (a *App) personOf(ctx context.Context, ref string) (string, error) {
	if ref == "" {
		return "", nil
	}
	found, err := a.people.Find(ctx, ref)
	if err != nil {
		return "", err
	}
	return found[0].Person, nil
}

func (a *App) readAudit(ctx context.Context, q store.AuditQuery) (_ []store.AuditRecord, err error) {
	if q.Person, err = a.personOf(ctx, q.Person); err != nil {
		return nil, err
	}
	return a.store.Audit(ctx, q)
}

func (a *App) readUsage(ctx context.Context, q store.UsageQuery) (sums []store.UsageSum, err error) {
	if q.Person, err = a.personOf(ctx, q.Person); err != nil {
		return nil, err
	}
	if sums, err = a.store.Usage(ctx, q); err != nil || q.By != "person" {
		return sums, err
	}
	known, err := a.people.List(ctx)
	for i, sum := range sums {
		for _, k := range known {
			if k.Person == sum.Key {
				sums[i].Identities = append(sums[i].Identities, k.Identity)
			}
		}
	}
	return sums, err
}
