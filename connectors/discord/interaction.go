package discord

import (
	"cmp"
	"context"
	"net/http"

	"github.com/bwmarrin/discordgo"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
)

type interaction struct {
	ID      string                    `json:"id"`
	Type    discordgo.InteractionType `json:"type"`
	Token   string                    `json:"token"`
	Channel discordgo.Channel         `json:"channel"`
	Locale  string                    `json:"locale"`
	// User is set in a private chat, and Member elsewhere.
	User    discordgo.User `json:"user"`
	Member  member         `json:"member"`
	Message message        `json:"message"`
	Data    struct {
		Button  string                   `json:"custom_id"`
		Name    string                   `json:"name"`
		Options []struct{ Value string } `json:"options"`
	} `json:"data"`
}

func (r *receiver) onInteraction(ctx context.Context, i interaction) intake {
	in := r.envelope(i.Channel, cmp.Or(i.Member.User, i.User), i.Member.Nick)
	in.Language = i.Locale
	in.Addressed = true
	switch {
	case in.User == "" || in.Chat == "":
	case i.Type == discordgo.InteractionMessageComponent:
		in.ID, in.Text = i.Message.ID, i.Data.Button
		r.help(ctx, "a button press could not be answered", func(ctx context.Context) error { return r.press(ctx, i, in) })
	case i.Type == discordgo.InteractionApplicationCommand:
		in.ID, in.Text = i.ID, "/"+i.Data.Name
		for _, option := range i.Data.Options {
			in.Text += " " + option.Value
		}
		// Discord wants an answer at once. The command's own follows as a message, through the outbox.
		receipt := text.Line(in.Text, 200)
		if in.Group && !r.bot.Wants(ctx, in) {
			receipt = words.DiscordNotAdmitted.In(in.Language)
		}
		r.help(ctx, "a slash command could not be answered", func(ctx context.Context) error {
			return r.answer(ctx, i, discordgo.InteractionResponseChannelMessageWithSource, whisper(connectors.Part{Plain: receipt}))
		})
		return intake{wait: r.bot.Accept(ctx, in), matters: true}
	}
	return intake{matters: true}
}

// whisper is a message that only the person who acted sees.
func whisper(part connectors.Part) *outgoing {
	body := compose(connectors.Post{Part: part})
	body.Flags |= discordgo.MessageFlagsEphemeral
	return &body
}

func (r *receiver) answer(ctx context.Context, i interaction, kind discordgo.InteractionResponseType, data *outgoing) error {
	type response struct {
		Type discordgo.InteractionResponseType `json:"type"`
		Data *outgoing                         `json:"data,omitempty"`
	}
	_, err := submit(ctx, r.Platform, http.MethodPost, "/interactions/"+i.ID+"/"+i.Token+"/callback", response{kind, data})
	return err
}

// press runs a button's command, unless it is too late: the person has then been told that it failed.
func (r *receiver) press(ctx context.Context, i interaction, in connectors.Incoming) error {
	err := r.answer(ctx, i, discordgo.InteractionResponseDeferredMessageUpdate, nil)
	if connectors.IsFinal(err) {
		return err
	}
	outcome, settled := r.bot.Press(ctx, in)
	if settled {
		return r.bot.Send(ctx, connectors.Post{Chat: in.Chat, Topic: in.Topic, Group: in.Group, Key: i.ID, Preview: in.ID, Part: outcome})
	}
	_, err = submit(ctx, r.Platform, http.MethodPost, "/webhooks/"+r.app.ID+"/"+i.Token, whisper(outcome))
	return err
}

// setMenu replaces the app's slash commands with Parley's.
func (r *receiver) setMenu(ctx context.Context) error {
	type command struct { // the library's type sends keys that a text option must not have
		Type        int                         `json:"type"`
		Name        string                      `json:"name"`
		Description string                      `json:"description"`
		Localized   map[discordgo.Locale]string `json:"description_localizations"`
		Options     []command                   `json:"options,omitempty"`
		Installs    []int                       `json:"integration_types,omitempty"`
		Contexts    []int                       `json:"contexts,omitempty"`
	}
	const chatInput, stringOption, maxDescription = 1, 3, 99
	const serverInstall, inServers, inBotsChats = 0, 0, 1
	describe := func(kind int, name, usual, chinese string, options ...command) command {
		return command{Type: kind, Name: name, Description: text.Line(usual, maxDescription),
			Localized: map[discordgo.Locale]string{discordgo.ChineseCN: text.Line(chinese, maxDescription)}, Options: options}
	}
	arguments := describe(stringOption, "text", words.DiscordArguments.In(r.config.Language), words.DiscordArguments.In("zh"))
	var commands []command
	chinese := r.bot.Menu("zh")
	for i, item := range r.bot.Menu("en") {
		made := describe(chatInput, item.Command, item.Description, chinese[i].Description, arguments)
		// By default, someone who adds the app to their account gets the commands in chats where the bot cannot answer.
		made.Installs = []int{serverInstall}
		made.Contexts = []int{inServers, inBotsChats}
		commands = append(commands, made)
	}
	_, err := submit(ctx, r.Platform, http.MethodPut, "/applications/"+r.app.ID+"/commands", commands)
	r.menuSet.Store(err == nil || connectors.IsFinal(err))
	return err
}
