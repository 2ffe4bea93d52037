package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// A target is a chat as the operator names it: PLATFORM[:BOT]:CHAT[/TOPIC].
type target struct {
	platform config.Platform
	// bot is empty if it was left out.
	bot, chat, topic string
	// group is set once an id that could be a user's is found not to be.
	group bool
}

func parseTarget(typed string) (t target, err error) {
	name, topic, _ := strings.Cut(typed, "/")
	name = config.PersonName(name)
	last := strings.LastIndexByte(name, ':')
	t = target{platform: config.PlatformOf(name), chat: name[last+1:], topic: strings.TrimSpace(topic)}
	if t.platform.Name == "" {
		return t, fmt.Errorf("%q names no chat; write the platform and an id, such as telegram:42, telegram:-1004/7 or feishu:oc_1", typed)
	}
	if strings.Count(name, ":") > 1 {
		t.bot = name[:last]
	}
	switch {
	case !t.private() && !t.platform.ChatID.MatchString(t.chat):
		return t, fmt.Errorf("%q is not the id of a %s user or group; `parley pair list` shows people, and `parley sessions list` chats", t.chat, t.platform.Title)
	case t.topic != "" && !t.platform.TopicID.MatchString(t.topic):
		return t, fmt.Errorf("%q is not the id of a %s topic; `parley sessions list` shows them", t.topic, t.platform.Title)
	case !t.private() && t.topic == t.platform.MainTopic:
		t.topic = ""
	}
	return t, nil
}

func (t target) private() bool { return !t.group && t.platform.UserID.MatchString(t.chat) }

// A place is a chat's conversation, and whom a message there is filed under.
type place struct {
	// caller is the person of a private chat, and the operator in a group.
	caller    toolcenter.Caller
	sessionID string
	// known means that the bot has met the chat, or that its config names it.
	known bool
	// unborn marks a private chat whose own id the platform has not yet told us.
	unborn bool
}

// locate finds the conversation that the next message in a chat would land in. It changes nothing.
func (p *Poster) locate(ctx context.Context, to string) (place, error) {
	t, err := parseTarget(to)
	if err != nil {
		return place{}, err
	}
	var places []place
	var refusals []error
	for _, bot := range t.platform.Bots(p.options.Config().Connectors) {
		if t.bot != "" && t.bot != bot.Name() {
			continue
		}
		at, err := p.placeAt(ctx, t, bot)
		if err != nil {
			refusals = append(refusals, err)
			continue
		}
		places = append(places, at)
	}
	if slices.ContainsFunc(places, func(at place) bool { return at.known }) {
		places = slices.DeleteFunc(places, func(at place) bool { return !at.known })
	}
	switch {
	case len(places) == 1:
		return places[0], nil
	case len(places) > 1:
		return place{}, fmt.Errorf("several bots could post to %s; name one, as in %s:%s or %s:%[3]s", to, places[0].caller.Bot, t.chat, places[1].caller.Bot)
	case len(refusals) > 0:
		return place{}, errors.Join(refusals...)
	case t.bot != "":
		return place{}, fmt.Errorf("there is no bot %s, or it is off; `parley doctor` lists the bots", t.bot)
	}
	return place{}, fmt.Errorf("no %s bot is on; check connectors.json, and that the variables it names are set", t.platform.Title)
}

func (p *Poster) placeAt(ctx context.Context, t target, bot config.Bot) (at place, err error) {
	rules := bot.Shared()
	if rules.Problem != "" {
		return at, fmt.Errorf("the bot %s cannot run: %s", bot.Name(), rules.Problem)
	}
	if t.private() && t.platform.ChatID.MatchString(t.chat) { // the ids look alike, so a user is one whom we know
		_, err = p.options.Store.Identity(ctx, people.Identity(bot.Name(), t.chat))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return at, err
		}
		t.group = err != nil && !slices.Contains(rules.Owners, t.chat) && !slices.Contains(rules.AllowFrom, t.chat)
	}
	user, err := p.userOfChat(ctx, t, bot.Name())
	if err != nil {
		return at, err
	}
	if user == "" {
		at.caller, err = p.options.People.Local(ctx)
		at.caller.Channel, at.caller.Bot, at.caller.Chat, at.caller.Group = t.platform.Name, bot.Name(), t.chat, true
	} else {
		at, err = p.privatePlace(ctx, t, people.PrivateChat(bot.Name(), user))
	}
	if err != nil {
		return at, err
	}
	at.caller.Topic = t.topic
	at.caller.Language = rules.Language
	at.caller, at.sessionID, err = p.options.Hub.Place(ctx, at.caller, rules)
	if err != nil {
		return at, err
	}
	_, err = p.options.Store.SessionNamed(ctx, at.caller.Conversation)
	at.known = err == nil || at.caller.Group && slices.Contains(rules.ChatIDs, t.chat)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return at, err
}

// userOfChat returns whose private chat the target is, or "" for a group.
func (p *Poster) userOfChat(ctx context.Context, t target, bot string) (string, error) {
	if t.private() {
		return t.chat, nil
	}
	known, err := p.options.Store.SessionsWithID(ctx, t.platform.Name, accountOf(bot)+"."+t.chat)
	if err != nil || len(known) == 0 || known[0].Owner == "" {
		return "", err
	}
	identities, err := p.options.People.Find(ctx, known[0].Owner)
	if err != nil {
		return "", err
	}
	for _, k := range identities {
		if user, ok := people.UserAt(bot, k.Identity); ok {
			return user, nil
		}
	}
	return "", fmt.Errorf("%s is a private chat; name its person instead, as `parley pair list` shows them", t.chat)
}

func (p *Poster) privatePlace(ctx context.Context, t target, chat toolcenter.Caller) (at place, err error) {
	at.caller, err = p.admitted(ctx, chat)
	if err != nil || !t.platform.PrivateChatsHaveIDs {
		return at, err
	}
	if !t.private() {
		at.caller.Chat = t.chat
		return at, nil
	}
	const maxTopics = 1000
	own, err := p.options.Store.Sessions(ctx, store.SessionQuery{Channel: chat.Channel, Owner: at.caller.Person, Limit: maxTopics})
	for _, session := range own {
		if rest, here := strings.CutPrefix(session.ID, accountOf(chat.Bot)+"."); here {
			at.caller.Chat, _, _ = strings.Cut(rest, ".")
			return at, nil
		}
	}
	at.unborn = true
	return at, err
}

// admitted returns a user of a bot with the name and role that they have in a chat, or an error for a stranger.
func (p *Poster) admitted(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error) {
	known, err := p.options.Store.Identity(ctx, c.Identity)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	c.Name, c.InTenant = known.Name, known.InTenant
	c.Scheduled = true // they are not here themselves
	c, err = p.options.People.Resolve(ctx, c)
	if err == nil && c.Role == "" {
		err = fmt.Errorf("%s is not admitted by the bot %s; `parley pair list` shows who is", c.Identity, c.Bot)
	}
	return c, err
}

// speaker returns the caller of a turn that runs as someone in a place. A private
// chat takes only its own person, since the turn has their memory and its history.
func (p *Poster) speaker(ctx context.Context, at place, as string) (toolcenter.Caller, error) {
	c := at.caller
	who, err := parseTarget(as)
	if err != nil || !who.private() || who.platform.Name != c.Channel || who.topic != "" || who.bot != "" && who.bot != c.Bot {
		return c, fmt.Errorf(`"as" must be a user of the bot %s, as "parley pair list" shows them, and is %q`, c.Bot, as)
	}
	if !c.Group && who.chat != c.User {
		return c, fmt.Errorf(`"to" is the private chat of %s, so "as" must be that person`, c.Identity)
	}
	c.User, c.Identity, c.Person = who.chat, people.Identity(c.Bot, who.chat), ""
	return p.admitted(ctx, c)
}

func accountOf(bot string) string { return bot[strings.IndexByte(bot, ':')+1:] }
