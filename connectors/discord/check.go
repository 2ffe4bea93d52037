package discord

import (
	"context"
	"errors"
	"fmt"

	"github.com/bwmarrin/discordgo"
)

// rights are what the bot asks of a server.
const rights int64 = discordgo.PermissionViewChannel | discordgo.PermissionSendMessages | discordgo.PermissionSendMessagesInThreads |
	discordgo.PermissionReadMessageHistory | discordgo.PermissionAttachFiles | discordgo.PermissionAddReactions

type application struct {
	ID       string         `json:"id"`
	Flags    int64          `json:"flags"`
	Bot      discordgo.User `json:"bot"`
	Endpoint string         `json:"interactions_endpoint_url"`
}

// readsContent reports whether the Message Content intent is on, with or without Discord's review.
func (a application) readsContent() bool { return a.Flags&(1<<18|1<<19) != 0 }

// A Report is what Discord says about a bot's set-up.
type Report struct {
	Username string
	// Invite adds the bot to a server.
	Invite                  string
	InAServer, ReadsContent bool
	// HasEndpoint means that button presses and slash commands go to another address.
	HasEndpoint bool
}

// Check asks Discord about the bot, without opening the gateway.
func (p *Platform) Check(ctx context.Context) (Report, error) {
	defer p.client.CloseIdleConnections()
	app, err := get[application](ctx, p, "/applications/@me")
	if err != nil {
		return Report{}, err
	}
	servers, err := get[[]struct{}](ctx, p, "/users/@me/guilds?limit=1")
	return Report{Username: app.Bot.Username, InAServer: len(servers) > 0, ReadsContent: app.readsContent(), HasEndpoint: app.Endpoint != "",
		Invite: fmt.Sprintf("https://discord.com/oauth2/authorize?client_id=%s&scope=bot+applications.commands&permissions=%d", app.ID, rights)}, err
}

// Withholds says how to get a channel's own talk, if it comes without its text.
func (p *Platform) Withholds(context.Context, string) (cure string) {
	if p.readsContent.Load() {
		return ""
	}
	return "turn on the Message Content intent on the app's Bot page in Discord's developer portal, and restart Parley"
}

// InChat implements [connectors.Roster]: the user is in the channel's server, and may view the channel.
func (p *Platform) InChat(ctx context.Context, chat, user string) (bool, error) {
	room, err := get[discordgo.Channel](ctx, p, "/channels/"+chat)
	if err != nil {
		return false, err
	}
	member, err := get[discordgo.Member](ctx, p, "/guilds/"+room.GuildID+"/members/"+user)
	if codeOf(err) == discordgo.ErrCodeUnknownMember || codeOf(err) == discordgo.ErrCodeUnknownUser {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	server, err := get[discordgo.Guild](ctx, p, "/guilds/"+room.GuildID)
	if err != nil {
		return false, err
	}
	member.User = &discordgo.User{ID: user}
	server.Channels = []*discordgo.Channel{&room}
	server.Members = []*discordgo.Member{&member}
	state := discordgo.NewState()
	err = state.GuildAdd(&server)
	granted, unknown := state.UserChannelPermissions(user, chat)
	return granted&discordgo.PermissionViewChannel != 0, errors.Join(err, unknown)
}
