package web

import (
	"errors"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter/schedule"
)

type peopleView struct {
	waiting    []store.Pairing
	identities []store.Identity
	blocked    []store.Identity
	tokens     []store.Token
	usage      []store.UsageSum
	jobs       []schedule.Job
	audit      []store.AuditRecord
	names      map[string]string
	// newToken is shown this once.
	newToken people.NewToken
}

func (c *Console) peoplePage(r request) (templ.Component, error) {
	return c.people(r, people.NewToken{})
}

func (c *Console) people(r request, newToken people.NewToken) (templ.Component, error) {
	ctx, s := r.Context(), c.options.Store
	p := peopleView{newToken: newToken}
	errs := make([]error, 6)
	p.waiting, errs[0] = s.Pairings(ctx)
	p.identities, errs[1] = c.options.People.List(ctx)
	p.tokens, errs[2] = s.Tokens(ctx)
	p.usage, errs[3] = s.Usage(ctx, store.UsageQuery{Days: daysPlotted, By: "person"})
	p.jobs, errs[4] = c.options.Schedules.Jobs(ctx, "")
	p.audit, errs[5] = s.Audit(ctx, store.AuditQuery{Limit: 100})
	p.names = names(p.identities)
	p.blocked = slices.DeleteFunc(slices.Clone(p.identities), func(k store.Identity) bool { return !k.Blocked })
	p.identities = slices.DeleteFunc(p.identities, func(k store.Identity) bool { return k.Bot == "" || k.Blocked })
	slices.Reverse(p.audit)
	return peoplePage(r, p), errors.Join(errs...)
}

func (c *Console) changePeople(r request) (_ templ.Component, err error) {
	ctx, id, role := r.Context(), r.field("id"), r.field("role")
	switch r.field("action") {
	case "approve":
		err = c.options.Admin.SettlePairing(ctx, id, role)
	case "deny":
		err = c.options.Admin.SettlePairing(ctx, id, "deny")
	case "role":
		err = c.options.People.SetRole(ctx, id, strings.TrimSuffix(role, "none"))
	case "block":
		_, err = c.options.People.Revoke(ctx, id)
	case "unblock":
		_, err = c.options.People.Unblock(ctx, id)
	case "revoke":
		err = c.options.People.RevokeToken(ctx, id)
	case "unschedule":
		err = c.options.Schedules.Remove(ctx, id)
	case "token":
		parsed, err := people.ParseRole(role)
		if err != nil {
			return nil, err
		}
		token, err := c.options.People.CreateToken(ctx, id, parsed, nil)
		if err != nil {
			return nil, err
		}
		return c.people(r, token)
	}
	return r.done("/people?saved", err)
}
