package discord

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
)

// editLasts is how long an update counts as an edit. Pinning an edited message sends it again.
const editLasts = time.Hour

// envelope places what someone did in the channel. A thread is a topic of its
// parent, and a private chat goes by its user's address, not by its own id.
func (p *Platform) envelope(c discordgo.Channel, from discordgo.User, nick string) connectors.Incoming {
	in := connectors.Incoming{Chat: c.ID, Group: c.Type != discordgo.ChannelTypeDM, User: from.ID, Name: cmp.Or(nick, from.DisplayName())}
	switch {
	case !in.Group:
		in.Chat = config.DiscordPlatform.PrivateChatPrefix + from.ID
		p.privateChannels.Add(from.ID, c.ID)
	case c.IsThread():
		in.Chat, in.Topic = c.ParentID, c.ID
	}
	return in
}

func (p *Platform) channel(ctx context.Context, id string) (discordgo.Channel, error) {
	if known, ok := p.channels.Get(id); ok {
		return known, nil
	}
	found, err := get[discordgo.Channel](ctx, p, "/channels/"+id)
	if err == nil {
		p.channels.Add(id, found)
	}
	return found, err
}

// ownRole returns the role that a server made for the bot, or "" if there is none.
func (r *receiver) ownRole(ctx context.Context, server string) (string, error) {
	if known, ok := r.ownRoles.Get(server); ok {
		return known, nil
	}
	type role struct {
		ID   string `json:"id"`
		Tags struct {
			Bot string `json:"bot_id"`
		} `json:"tags"`
	}
	roles, err := get[[]role](ctx, r.Platform, "/guilds/"+server+"/roles")
	if err != nil && !connectors.IsFinal(err) {
		return "", err
	}
	own := ""
	for _, role := range roles {
		if role.Tags.Bot == r.app.Bot.ID {
			own = role.ID
		}
	}
	r.ownRoles.Add(server, own)
	return own, nil
}

func (r *receiver) onMessage(ctx context.Context, m message, edited bool) (taken intake, err error) {
	known := r.Last[m.Channel] != ""
	if known && !edited {
		taken.channel, taken.message = m.Channel, m.ID
	}
	if !m.byAPerson() || edited && time.Since(m.Edited) > editLasts {
		return taken, nil
	}
	in, err := r.incoming(ctx, m)
	if connectors.IsFinal(err) {
		r.bot.Logger().Warn("a message's channel cannot be seen, so it is left out", "channel", m.Channel, "err", err)
		return taken, nil
	}
	if err != nil {
		return taken, err
	}
	// Strangers' chats do not become known, or they could crowd out the rest.
	if !edited && (known || slices.Contains(r.config.ChatIDs, in.Chat) || r.bot.Wants(ctx, in)) {
		taken.channel, taken.message = m.Channel, m.ID
	}
	taken.matters = taken.channel != "" || in.Addressed || !in.Group
	if edited {
		in.Edit = strconv.FormatInt(m.Edited.UnixMicro(), 10)
	}
	switch {
	case in.Text != "" || len(in.Attachments) > in.QuotedFiles:
		in, err = r.withRoot(ctx, in)
		if err != nil {
			return taken, err
		}
		taken.wait = r.bot.Accept(ctx, in)
	case in.Addressed && !edited && !r.readsContent.Load() && r.bot.Wants(ctx, in):
		post := connectors.Post{Chat: in.Chat, Topic: in.Topic, Group: in.Group, ReplyTo: in.ID, Key: in.ID + "/withheld"}
		post.Plain = words.DiscordWithheld.In(r.config.Language)
		r.help(ctx, "a notice could not be sent", func(ctx context.Context) error { return r.bot.Send(ctx, post) })
	}
	return taken, nil
}

// withRoot has the first message that is answered in a thread quote the one that the thread
// was started from. That has the thread's id, but is in the channel.
func (r *receiver) withRoot(ctx context.Context, in connectors.Incoming) (connectors.Incoming, error) {
	if in.Topic == "" || in.ID == in.Topic || in.Edit != "" || r.bot.IsCommand(in.Text) || !r.bot.Wants(ctx, in) {
		return in, nil
	}
	key := "thread/" + r.config.Name() + "/" + in.Chat + "/" + in.Topic + "/first"
	first, err := r.store.Setting(ctx, key)
	if err != nil || first != "" && first != in.ID {
		return in, err
	}
	root := agent.Attachment{Kind: agent.Quoted, Name: words.QuotedMessage.In(r.config.Language), Ref: in.Chat + "/messages/" + in.Topic}
	in.Attachments = append(in.Attachments, root)
	in.QuotedFiles++
	return in, r.store.SetSetting(ctx, key, in.ID)
}

func (r *receiver) incoming(ctx context.Context, m message) (connectors.Incoming, error) {
	room, err := r.channel(ctx, m.Channel)
	role := ""
	if err == nil && room.GuildID != "" && (len(m.Roles) > 0 || strings.Contains(m.Content, "<@&")) {
		role, err = r.ownRole(ctx, room.GuildID)
	}
	me := r.app.Bot
	in := r.envelope(room, m.Author, m.Member.Nick)
	in.ID = m.ID
	in.Backlog = !r.live
	in.Written = m.Written

	in.Addressed = slices.ContainsFunc(m.Mentions, func(u discordgo.User) bool { return u.ID == me.ID })
	m.Content = withoutLeading(m.Content, "<@"+me.ID+">")
	m.Content = withoutLeading(m.Content, "<@!"+me.ID+">")
	if role != "" {
		ownRole := "<@&" + role + ">"
		in.Addressed = in.Addressed || slices.Contains(m.Roles, role) || strings.Contains(m.Content, ownRole)
		m.Content = strings.ReplaceAll(withoutLeading(m.Content, ownRole), ownRole, "@"+me.DisplayName())
	}
	in.Addressed = in.Addressed || r.bot.IsCommand(m.Content)
	in.Text, in.Attachments = m.describe()
	if original := m.ReplyTo; original != nil {
		in.Addressed = in.Addressed || original.Author.ID == me.ID
		said, files := original.describe()
		in.Quote = original.Author.DisplayName() + ": " + said
		in.QuotedFiles = len(files)
		in.Attachments = append(in.Attachments, files...)
	}
	return in, err
}

// withoutLeading takes a mention from the start of a text, unless that is all of it.
func withoutLeading(said, mention string) string {
	if rest, leads := strings.CutPrefix(said, mention); leads {
		return cmp.Or(strings.TrimSpace(rest), said)
	}
	return said
}

type deletion struct {
	ID      string   `json:"id"`
	IDs     []string `json:"ids"`
	Channel string   `json:"channel_id"`
	Server  string   `json:"guild_id"`
}

// onDelete forgets the group talk that was taken back.
func (r *receiver) onDelete(ctx context.Context, d deletion) (intake, error) {
	if d.Server == "" {
		return intake{}, nil
	}
	room, err := r.channel(ctx, d.Channel)
	if connectors.IsFinal(err) {
		return intake{}, nil
	}
	if err != nil {
		return intake{}, err
	}
	if d.ID != "" {
		d.IDs = append(d.IDs, d.ID)
	}
	var waits []func() error
	for _, id := range d.IDs {
		waits = append(waits, r.bot.Recalled(ctx, r.envelope(room, discordgo.User{}, "").Chat, id))
	}
	return intake{wait: func() (err error) {
		for _, wait := range waits {
			err = errors.Join(err, wait())
		}
		return err
	}}, nil
}
