package discord

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
)

type member struct {
	User discordgo.User `json:"user"`
	Nick string         `json:"nick"`
}

// A message stands in for the library's, which cannot be decoded if it quotes a kind of component that is new.
type message struct {
	ID          string                        `json:"id"`
	Channel     string                        `json:"channel_id"`
	Type        discordgo.MessageType         `json:"type"`
	Flags       discordgo.MessageFlags        `json:"flags"`
	Author      discordgo.User                `json:"author"`
	Member      member                        `json:"member"`
	Webhook     string                        `json:"webhook_id"`
	Written     time.Time                     `json:"timestamp"`
	Edited      time.Time                     `json:"edited_timestamp"`
	Content     string                        `json:"content"`
	Mentions    []discordgo.User              `json:"mentions"`
	Roles       []string                      `json:"mention_roles"`
	Attachments []discordgo.MessageAttachment `json:"attachments"`
	Stickers    []discordgo.StickerItem       `json:"sticker_items"`
	Embeds      []discordgo.MessageEmbed      `json:"embeds"`
	Poll        *discordgo.Poll               `json:"poll"`
	ReplyTo     *message                      `json:"referenced_message"`
	Forwards    []struct{ Message message }   `json:"message_snapshots"`
}

// byAPerson is false for bots, webhooks and Discord's own notes, such as that of a pin.
func (m message) byAPerson() bool {
	written := m.Type == discordgo.MessageTypeDefault || m.Type == discordgo.MessageTypeReply
	return written && m.ID != "" && m.Channel != "" && m.Author.ID != "" && !m.Author.Bot && m.Webhook == ""
}

// describe returns a message as the model reads it. A file is referred to by
// its message, since its own address is signed and expires.
func (m message) describe() (said string, files []agent.Attachment) {
	for _, u := range m.Mentions {
		m.Content = strings.NewReplacer("<@"+u.ID+">", "@"+u.DisplayName(), "<@!"+u.ID+">", "@"+u.DisplayName()).Replace(m.Content)
	}
	lines := []string{m.Content}
	for _, sticker := range m.Stickers {
		lines = append(lines, "[sticker: "+sticker.Name+"]")
	}
	for _, embed := range m.Embeds {
		if embed.Type != "rich" { // the preview of a link, which the text has
			continue
		}
		lines = append(lines, embed.Title, embed.Description)
		for _, field := range embed.Fields {
			if field != nil {
				lines = append(lines, field.Name+": "+field.Value)
			}
		}
	}
	if m.Poll != nil {
		lines = append(lines, "[poll] "+m.Poll.Question.Text)
		for _, answer := range m.Poll.Answers {
			if answer.Media != nil {
				lines = append(lines, "- "+answer.Media.Text)
			}
		}
	}
	for _, a := range m.Attachments {
		file := agent.Attachment{Name: a.Filename, Size: a.Size, Ref: m.Channel + "/messages/" + m.ID + " " + a.ID}
		if m.Flags&discordgo.MessageFlagsIsVoiceMessage != 0 {
			file.Kind = agent.Voice
		}
		files = append(files, file)
	}
	for _, forward := range m.Forwards {
		forward.Message.Channel, forward.Message.ID = m.Channel, m.ID
		text, attached := forward.Message.describe()
		lines = append(lines, "[forwarded]", text)
		files = append(files, attached...)
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n"), files
}

// Fetch implements [connectors.Platform].
func (p *Platform) Fetch(ctx context.Context, a agent.Attachment, limit int) (agent.Fetched, error) {
	if a.Kind == agent.Quoted {
		return p.fetchRoot(ctx, a.Ref)
	}
	path, id, _ := strings.Cut(a.Ref, " ")
	m, err := get[message](ctx, p, "/channels/"+path)
	if err != nil {
		return agent.Fetched{}, err
	}
	for _, forward := range m.Forwards {
		m.Attachments = append(m.Attachments, forward.Message.Attachments...)
	}
	i := slices.IndexFunc(m.Attachments, func(file discordgo.MessageAttachment) bool { return file.ID == id })
	if i < 0 {
		return agent.Fetched{}, errors.New("the file was removed from its message, or Discord shows it only with the Message Content intent")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, m.Attachments[i].URL, nil)
	if err != nil {
		return agent.Fetched{}, unreachable(err)
	}
	data, err := p.do(req, limit+1)
	if len(data) > limit {
		return agent.Fetched{}, agent.ErrTooBig
	}
	return agent.Fetched{Data: data}, err
}

// fetchRoot reads the message that a thread was started from, if there is one that the bot may read.
func (p *Platform) fetchRoot(ctx context.Context, path string) (fetched agent.Fetched, _ error) {
	root, err := get[message](ctx, p, "/channels/"+path)
	if connectors.IsFinal(err) {
		return fetched, nil
	}
	if err != nil || root.Type == discordgo.MessageTypeThreadCreated {
		return fetched, err
	}
	said, files := root.describe()
	if said != "" {
		fetched.Quote = root.Author.DisplayName() + ": " + said
	}
	fetched.Attachments = files
	return fetched, nil
}
