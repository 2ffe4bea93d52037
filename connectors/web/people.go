package web

import (
	"errors"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/schedule"
)

type peopleView struct {
	waiting    []store.Pairing
	identities []store.Identity
	blocked    []store.Identity
	signedOn   []store.Identity
	tokens     []store.Token
	jobs       []schedule.Job
	audit      []store.AuditRecord
	names      map[string]string
}

func (c *Console) peoplePage(r request) (templ.Component, error) {
	ctx, s := r.Context(), c.options.Store
	var p peopleView
	errs := make([]error, 5)
	p.waiting, errs[0] = s.Pairings(ctx)
	p.identities, errs[1] = c.options.People.List(ctx)
	p.tokens, errs[2] = s.Tokens(ctx)
	p.jobs, errs[3] = c.options.Schedules.Jobs(ctx, "")
	p.audit, errs[4] = s.Audit(ctx, store.AuditQuery{Limit: 100})
	p.names = names(p.identities)
	p.blocked = slices.DeleteFunc(slices.Clone(p.identities), func(k store.Identity) bool { return !k.Blocked })
	p.signedOn = slices.DeleteFunc(slices.Clone(p.identities), func(k store.Identity) bool { return !people.IsSignOn(k.Identity) || k.Blocked })
	p.identities = slices.DeleteFunc(p.identities, func(k store.Identity) bool { return k.Bot == "" || k.Blocked })
	slices.Reverse(p.audit)
	return peoplePage(r, p), errors.Join(errs...)
}

// verdict says what came of the policy's decision on a call.
func verdict(a store.AuditRecord) string {
	switch decision := toolcenter.Decision(a.Decision); {
	case a.Outcome == "refused", decision == toolcenter.Deny:
		return "denied"
	case decision == toolcenter.Allow:
		return "allowed"
	case a.Approver == "":
		return "not asked"
	case decision == toolcenter.Confirm:
		return "confirmed"
	}
	return "approved"
}

func (c *Console) changePeople(r request) (templ.Component, error) {
	if r.field("action") == "token" {
		return c.createToken(r)
	}
	return r.done("/people", c.withdraw(r.Context(), func() error { return c.changePerson(r) }))
}

func (c *Console) changePerson(r request) (err error) {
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
		if err == nil {
			c.options.Store.RecordAct(ctx, "schedules remove", id)
		}
	default:
		err = r.refuse("There is no action %q.", "没有操作 %q。", r.field("action"))
	}
	return err
}

func (c *Console) createToken(r request) (templ.Component, error) {
	ctx, name := r.Context(), r.field("id")
	if r.field("person") == "" && c.options.People.WasToken(ctx, name) {
		return r.report(samePersonQuestion(name))
	}
	secret, err := c.options.Operations.CreateToken(ctx, name, r.field("role"), r.field("expires"), r.field("person") == "new")
	if err != nil {
		return nil, err
	}
	r.w.Header().Set("Parley-Next", "/people")
	return r.report(newToken(name, secret))
}
