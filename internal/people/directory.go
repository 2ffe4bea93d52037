package people

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// errUnknown means that a reference names nobody.
var errUnknown = errors.New("nobody is known")

// Find returns the identities that a reference names: an identity, a person's
// id or alias, or a token's name, platform id or sign-on's address that only one identity has.
func (p *People) Find(ctx context.Context, ref string) ([]store.Identity, error) {
	known, err := p.List(ctx)
	if err != nil {
		return nil, err
	}
	exact, short := p.matching(known, ref)
	if len(exact)+len(short) == 0 {
		exact, short = p.matching(known, config.PersonName(ref))
	}
	switch {
	case len(exact) > 0:
		return exact, nil
	case len(short) == 1:
		return short, nil
	case len(short) > 1:
		return nil, fmt.Errorf("%q could be %s or %s; give the whole identity", ref, short[0].Identity, short[1].Identity)
	}
	return nil, fmt.Errorf("%w as %q; `parley pair list` shows people and their identities", errUnknown, ref)
}

// matching returns the identities that a name gives in full, and those it is short for.
func (p *People) matching(known []store.Identity, name string) (exact, short []store.Identity) {
	if i := slices.IndexFunc(known, func(k store.Identity) bool { return p.firstPersonOf(k) == name }); i >= 0 {
		name = known[i].Person
	}
	for _, k := range known {
		if k.Identity == name || k.Person == name {
			exact = append(exact, k)
		} else if UserOf(k.Identity) == name || shortIdentity(k.Identity) == name || hasAddress(k, name) {
			short = append(short, k)
		}
	}
	return exact, short
}

// hasAddress reports whether a name is or was the e-mail address of a sign-on, with or without "oidc:".
func hasAddress(k store.Identity, name string) bool {
	return IsSignOn(k.Identity) && slices.Contains(addressesOf(k.SignOn), foldAddress(strings.TrimPrefix(name, signOnPrefix)))
}

// List returns every known identity with the highest role it holds outside
// groups. ListedChat is set only where that chat makes it more than that.
func (p *People) List(ctx context.Context) ([]store.Identity, error) {
	if err := p.store.Flush(ctx); err != nil {
		return nil, err
	}
	known, err := p.store.Identities(ctx)
	if err != nil {
		return nil, err
	}
	stored := map[string]bool{}
	for _, k := range known {
		stored[k.Identity] = true
	}
	add := func(identity, bot string) {
		if !stored[identity] {
			stored[identity] = true
			known = append(known, store.Identity{Identity: identity, Person: p.FirstPerson(identity), Bot: bot})
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	add(LocalIdentity, "")
	for _, bot := range p.config.Listed {
		rules := p.config.Rules[bot]
		for _, user := range slices.Concat(rules.Owners, rules.AllowFrom) {
			if user != "*" {
				add(Identity(bot, user), bot)
			}
		}
	}
	for i, k := range known {
		known[i] = p.standingLocked(k)
	}
	return known, nil
}

var ranks = []toolcenter.Role{"", toolcenter.Guest, toolcenter.Member, toolcenter.Owner}

func higher(a, b toolcenter.Role) toolcenter.Role {
	return ranks[max(0, slices.Index(ranks, a), slices.Index(ranks, b))]
}

// standingLocked turns a stored identity into one as [People.List] shows it.
func (p *People) standingLocked(k store.Identity) store.Identity {
	var outside, inside toolcenter.Role
	bots := p.botsOfLocked(k.Identity)
	if len(bots) == 0 {
		outside = p.roleLocked(k, toolcenter.Caller{})
	}
	for _, bot := range bots {
		c := PrivateChat(bot, UserOf(k.Identity))
		c.InTenant = k.InTenant
		outside = higher(outside, p.roleLocked(k, c))
		c.Chat = k.ListedChat
		inside = higher(inside, p.roleLocked(k, c))
	}
	if higher(outside, inside) == outside {
		k.ListedChat = ""
	}
	k.Role, k.Blocked = string(outside), k.Blocked && k.Identity != LocalIdentity
	return k
}

// botsOfLocked lists the configured bots that an identity can write to.
func (p *People) botsOfLocked(identity string) []string {
	return slices.DeleteFunc(slices.Clone(p.config.Listed), func(bot string) bool { return Identity(bot, UserOf(identity)) != identity })
}

// stored returns identities as the store has them, or would.
func (p *People) stored(ctx context.Context, listed []store.Identity) (rows []store.Identity, err error) {
	for _, k := range listed {
		known, err := p.lookup(ctx, k.Identity)
		if err != nil {
			return nil, err
		}
		known.Bot = cmp.Or(known.Bot, k.Bot)
		rows = append(rows, known.Identity)
	}
	return rows, nil
}

// Link makes the second person the same as the first, and returns that person.
// Each identity keeps its own role, the second's id stays as an alias, and a
// block on either holds for both.
func (p *People) Link(ctx context.Context, first, second string) (string, error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	return p.linkLocked(ctx, first, second)
}

func (p *People) linkLocked(ctx context.Context, first, second string) (string, error) {
	into, err := p.Find(ctx, first)
	if err != nil {
		return "", err
	}
	from, err := p.Find(ctx, second)
	if err != nil {
		return "", err
	}
	rows, err := p.stored(ctx, slices.Concat(into, from))
	if err != nil {
		return "", err
	}
	for _, k := range rows { // those named only in config have no row yet
		p.store.NoteIdentity(k)
	}
	defer p.dropCache()
	err = p.store.MergePeople(ctx, into[0].Person, from[0].Person)
	return into[0].Person, p.recorded(ctx, err, "pair link", into[0].Identity, from[0].Identity)
}

// Linked maps the id that each identity's person had at first to the one they have now.
func (p *People) Linked(ctx context.Context) (map[string]string, error) {
	known, err := p.store.Identities(ctx)
	linked := map[string]string{}
	for _, k := range known {
		linked[p.firstPersonOf(k)] = k.Person
	}
	return linked, err
}

// Unmatched returns a function that says why a name in a rule or budget can
// match nobody, or "" if it can. Someone who has yet to write to a bot can.
func (p *People) Unmatched(ctx context.Context) (why func(name string) string, err error) {
	known, err := p.store.Identities(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	people := map[string]bool{LocalIdentity: true, anonymousIdentity: true, p.FirstPerson(LocalIdentity): true}
	for _, k := range known {
		people[p.firstPersonOf(k)] = true
	}
	for bot, rules := range p.config.Rules {
		for _, user := range slices.Concat(rules.Owners, rules.AllowFrom) {
			people[p.FirstPerson(Identity(bot, user))] = true
		}
	}
	for _, token := range p.tokens {
		people[tokenPrefix+token.Name] = true
	}
	connectors := p.config
	return func(name string) string {
		channel, id, hasChannel := strings.Cut(name, ":")
		platform := config.PlatformOf(channel)
		switch {
		case people[name]:
			return ""
		case name != config.PersonName(name):
			return "another entry already stands for " + config.PersonName(name)
		case !hasChannel:
			return "no person has that id"
		case IsSignOn(name) && connectors.OIDC.Issuer != "":
			return ""
		case channel+":" == tokenPrefix && strings.Contains(id, "@") && connectors.OIDC.Issuer != "":
			return fmt.Sprintf("no token is named %q, and someone who signs on is written %q", id, signOnPrefix+foldAddress(id))
		case channel+":" == tokenPrefix:
			return fmt.Sprintf("no token is named %q", id)
		case platform.BareUser != nil && platform.BareUser.MatchString(id) && people[tokenPrefix+id]:
			return fmt.Sprintf("it is taken as a %s user, and the token is written %q", platform.Title, tokenPrefix+id)
		case botFor(connectors, name) == "":
			return "it is no user's id at any bot in connectors.json"
		}
		return ""
	}, nil
}

// botFor returns a configured bot whose user the name could be, or "".
func botFor(c config.Connectors, name string) string {
	for _, bot := range c.Listed {
		identity := Identity(bot, UserOf(name))
		if (identity == name || shortIdentity(identity) == name) && config.PlatformOf(bot).UserID.MatchString(UserOf(name)) && c.Rules[bot].Problem == "" {
			return bot
		}
	}
	return ""
}
