// Package people knows who people are, and is the one place that decides which role they hold: from config,
// from pairing, a token or a sign-on, unless they are blocked. It touches only the store, and the network
// through package issuer.
package people

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people/issuer"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	// LocalIdentity is whoever can open the data directory.
	LocalIdentity = "local"
	// anonymousIdentity is every caller of a listener with "auth": "none".
	anonymousIdentity = "anonymous"
	maxCached         = 10_000
)

// People answers questions about people. It is safe for concurrent use.
type People struct {
	store  *store.Store
	node   *cluster.Node
	issuer issuer.Client

	// lent has the hashes of the operator's temporary tokens, and usedIn the minute of each stored one's last use.
	lent, usedIn sync.Map

	mu       sync.Mutex
	config   config.Connectors
	named    map[botUser]toolcenter.Role // by "owners" and "allowFrom"
	cache    *simplelru.LRU[string, record]
	tokens   []store.Token
	lastTold map[string]int64 // when each pairing code was last given out
}

type botUser struct{ bot, user string }

// A record is what the store says of an identity.
type record struct {
	store.Identity
	aliases string
}

// Open loads what must be at hand for every request.
func Open(ctx context.Context, s *store.Store) (*People, error) {
	cache, err := simplelru.NewLRU[string, record](maxCached, nil)
	if err != nil {
		return nil, err
	}
	p := &People{store: s, cache: cache, lastTold: map[string]int64{}}
	return p, p.loadTokens(ctx)
}

// ShareWith has other nodes' changes take effect here. It comes before any other use.
func (p *People) ShareWith(node *cluster.Node) {
	p.node = node
	node.OnChange(p.dropCache, "identities", "blocks", "sign_ons", "addresses", "tokens")
	node.OnChange(func() {
		if err := p.loadTokens(context.Background()); err != nil {
			slog.Error("the tokens could not be read after another node changed them", "err", err)
		}
	}, "tokens")
}

// lockChanges serialises changes, each of which is a read and then a write.
func (p *People) lockChanges(ctx context.Context) (unlock func(), err error) {
	return p.store.Lock(ctx, "people")
}

// Configure replaces the bots' rules of admission.
func (p *People) Configure(c config.Connectors) {
	named := map[botUser]toolcenter.Role{}
	for bot, rules := range c.Rules {
		for _, user := range rules.AllowFrom {
			named[botUser{bot, user}] = toolcenter.Member
		}
		for _, user := range rules.Owners {
			named[botUser{bot, user}] = toolcenter.Owner
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config = c
	p.named = named
}

// connectors returns the rules of admission that are in force.
func (p *People) connectors() config.Connectors {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config
}

// Identity names a user of a bot. It names the bot too, unless the platform's
// users are the same to every bot.
func Identity(bot, user string) string {
	if platform := config.PlatformOf(bot); platform.SharedUsers {
		return platform.Name + ":" + user
	}
	return bot + ":" + user
}

// FirstPerson returns the person an identity is until it is linked to another.
// Deriving it spares a newcomer's first message a commit.
func (p *People) FirstPerson(identity string) string {
	sum := sha256.Sum256([]byte(p.store.Installation() + identity))
	return fmt.Sprintf("p_%x", sum[:8])
}

// firstPersonOf is the id that a known identity's person had before any linking.
func (p *People) firstPersonOf(k store.Identity) string {
	return cmp.Or(k.FirstPerson, p.FirstPerson(k.Identity))
}

func (p *People) lookup(ctx context.Context, identity string) (record, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lookupLocked(ctx, identity)
}

func (p *People) lookupLocked(ctx context.Context, identity string) (record, error) {
	if known, ok := p.cache.Get(identity); ok {
		return known, nil
	}
	var linked []store.Identity
	known, err := p.store.Identity(ctx, identity)
	if errors.Is(err, store.ErrNotFound) {
		known, err = store.Identity{Identity: identity, Person: p.FirstPerson(identity)}, nil
	} else if err == nil {
		linked, err = p.store.IdentitiesOf(ctx, known.Person)
	}
	if err != nil {
		return record{}, err
	}
	aliases := signOnNames(known.SignOn, linked)
	if short := shortIdentity(identity); short != identity {
		aliases = append(aliases, short)
	}
	for _, k := range linked {
		if first := p.firstPersonOf(k); first != known.Person {
			aliases = append(aliases, first)
		}
	}
	found := record{known, strings.Join(aliases, " ")}
	p.cache.Add(identity, found)
	return found, nil
}

// recorded puts a change in the audit unless it failed, and returns its error.
func (p *People) recorded(ctx context.Context, err error, act string, subject ...string) error {
	if err == nil {
		p.store.RecordAct(ctx, act, subject...)
	}
	return err
}

func (p *People) dropCache() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cache.Purge()
}

// Resolve returns the caller with the person and role that its identity has
// now. The role is empty for a stranger and for anyone whose access has ended.
// The role that the caller came with plays no part.
func (p *People) Resolve(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.Role = ""
	known, err := p.lookupLocked(ctx, c.Identity)
	if err != nil {
		return c, err
	}
	if c.Person != "" && c.Person != known.Person && !slices.Contains(strings.Fields(known.aliases), c.Person) {
		return c, nil // the identity is now someone else's, as a token's name can be
	}
	c.Person, c.Aliases = known.Person, known.aliases
	c.Role = p.roleLocked(known.Identity, c)
	if c.Role != "" && !c.Scheduled {
		p.noteLocked(known, c)
	}
	return c, nil
}

// noteLocked records what an admitted caller shows of themselves, for the list of people.
func (p *People) noteLocked(known record, c toolcenter.Caller) {
	seen := known
	seen.Name = cmp.Or(c.Name, known.Name)
	seen.Bot = c.Bot
	seen.InTenant = c.InTenant || known.InTenant
	seen.ListedChat = cmp.Or(listedChat(p.config.Rules[c.Bot], c), known.ListedChat)
	if seen != known {
		p.cache.Add(c.Identity, seen)
		p.store.NoteIdentity(seen.Identity)
	}
}

// roleLocked decides every role. Whether the caller's bot is switched on plays no part.
func (p *People) roleLocked(known store.Identity, c toolcenter.Caller) toolcenter.Role {
	switch name, isToken := strings.CutPrefix(known.Identity, tokenPrefix); {
	case known.Identity == LocalIdentity:
		return toolcenter.Owner
	case known.Blocked:
		return ""
	case isToken:
		return p.tokenRoleLocked(name)
	case IsSignOn(known.Identity):
		return signOnRole(p.config.OIDC, known.SignOn)
	case known.Identity != anonymousIdentity:
		return p.roleInChatLocked(c, higher(toolcenter.Role(known.Role), signOnRole(p.config.OIDC, known.SignOn)))
	case slices.Contains([]string{p.config.Web.Auth, p.config.MCP.Auth, p.config.MCPAsk.Auth}, "none"):
		return toolcenter.Member
	}
	return ""
}

// listedChat returns the id under which "chatIds" lists the caller's chat, if it does.
func listedChat(rules config.Chat, c toolcenter.Caller) string {
	for _, chat := range []string{c.Chat, c.FormerChat} {
		if slices.Contains(rules.ChatIDs, chat) {
			return chat
		}
	}
	return ""
}

// roleInChatLocked lets a role that config gives by name beat one from pairing or a sign-on. The
// blanket rules (a chat, the tenant, "*") only ever raise a role.
func (p *People) roleInChatLocked(c toolcenter.Caller, paired toolcenter.Role) toolcenter.Role {
	if role, ok := p.named[botUser{c.Bot, c.User}]; ok {
		return role
	}
	rules := p.config.Rules[c.Bot]
	switch {
	case paired == toolcenter.Owner:
		return paired
	case listedChat(rules, c) != "":
		return toolcenter.Member
	case c.InTenant && rules.TenantRole != "" && paired != toolcenter.Member:
		return toolcenter.Role(rules.TenantRole)
	case paired == "" && p.named[botUser{c.Bot, "*"}] != "":
		return toolcenter.Guest
	}
	return paired
}

// Local returns the operator at the command line.
func (p *People) Local(ctx context.Context) (toolcenter.Caller, error) {
	return p.Resolve(ctx, toolcenter.Caller{Identity: LocalIdentity, Name: "operator"})
}

// Anonymous returns the caller of a listener that asks for no token.
func (p *People) Anonymous(ctx context.Context) (toolcenter.Caller, error) {
	return p.signIn(ctx, anonymousIdentity, anonymousIdentity)
}

// signIn is Resolve for a listener's caller, who gets [ErrBadToken] if they have no role.
func (p *People) signIn(ctx context.Context, identity, name string) (toolcenter.Caller, error) {
	c, err := p.Resolve(ctx, toolcenter.Caller{Identity: identity, Name: name})
	if err == nil && c.Role == "" {
		return toolcenter.Caller{}, ErrBadToken
	}
	return c, err
}

// PrivateChat addresses a user's private chat with a bot.
func PrivateChat(bot, user string) toolcenter.Caller {
	channel, _, _ := strings.Cut(bot, ":")
	chat := config.PlatformOf(bot).PrivateChatPrefix + user
	return toolcenter.Caller{Channel: channel, Bot: bot, Chat: chat, User: user, Identity: Identity(bot, user)}
}

// SettingsIn returns a bot's settings for the caller's chat. A private one may be listed under its user's id.
func SettingsIn(c toolcenter.Caller, rules config.Chat) config.ChatOverride {
	if c.Group {
		return rules.InMoved(c.Chat, c.FormerChat, c.Topic)
	}
	return rules.InMoved(c.Chat, c.User, c.Topic)
}

// UserOf is the platform's id within an identity.
func UserOf(identity string) string { return identity[strings.LastIndexByte(identity, ':')+1:] }

// UserAt returns the user that an identity is at a bot, and whether it can write to that bot at all.
func UserAt(bot, identity string) (user string, ok bool) {
	user = UserOf(identity)
	return user, Identity(bot, user) == identity
}

// shortIdentity leaves out the bot that an identity may name.
func shortIdentity(identity string) string {
	if channel, _, ok := strings.Cut(identity, ":"); ok && !IsSignOn(identity) {
		return channel + ":" + UserOf(identity)
	}
	return identity
}

// Owners returns the private chat of each owner on each bot that is switched on.
func (p *People) Owners(ctx context.Context) ([]toolcenter.Caller, error) {
	paired, err := p.store.IdentitiesWithRole(ctx, string(toolcenter.Owner))
	if err != nil {
		return nil, err
	}
	if settings := p.connectors().OIDC; len(settings.Owners) > 0 {
		joined, err := p.store.IdentitiesSignedOn(ctx)
		if err != nil {
			return nil, err
		}
		paired = append(paired, slices.DeleteFunc(joined, func(k store.Identity) bool { return signOnRole(settings, k.SignOn) != toolcenter.Owner })...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	bots := maps.Collect(p.config.Bots)
	var owners []toolcenter.Caller
	for _, bot := range slices.Sorted(maps.Keys(bots)) {
		users := slices.Clone(bots[bot].Owners)
		for _, known := range paired {
			if user, ok := UserAt(bot, known.Identity); ok {
				users = append(users, user)
			}
		}
		slices.Sort(users)
		for _, user := range slices.Compact(users) {
			c := PrivateChat(bot, user)
			known, err := p.lookupLocked(ctx, c.Identity)
			if err != nil {
				return nil, err
			}
			if p.roleLocked(known.Identity, c) == toolcenter.Owner {
				owners = append(owners, c)
			}
		}
	}
	return owners, nil
}

// ParseRole checks a role that someone typed.
func ParseRole(s string) (toolcenter.Role, error) {
	role := toolcenter.Role(strings.ToLower(strings.TrimSpace(s)))
	if role != toolcenter.Owner && role != toolcenter.Member && role != toolcenter.Guest {
		return "", fmt.Errorf("%q is not a role; use owner, member or guest", s)
	}
	return role, nil
}
