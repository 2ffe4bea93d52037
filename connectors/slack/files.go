package slack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/slack-go/slack"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/words"
)

type file struct {
	ID, Name, Subtype string
	Size              int
	URL               string `json:"url_private"`
	External          bool   `json:"is_external"`
}

// attachments refers to each file by its address, or by its id where Slack gives only that, as in shared channels.
func attachments(files []file) (all []agent.Attachment) {
	for _, f := range files {
		a := agent.Attachment{Name: f.Name, Size: f.Size, Ref: cmp.Or(f.URL, f.ID)}
		switch {
		case f.External: // it is on a drive that the bot cannot read
			a.Kind = agent.Unsupported
		case f.Subtype == "slack_audio":
			a.Kind = agent.Voice
		}
		all = append(all, a)
	}
	return all
}

// Fetch implements [connectors.Platform]. The library sends the token to Slack's hosts alone.
func (p *Platform) Fetch(ctx context.Context, a agent.Attachment, limit int) (agent.Fetched, error) {
	if a.Kind == agent.Quoted {
		return p.fetchRoot(ctx, a.Ref)
	}
	address := a.Ref
	if !strings.Contains(address, "://") {
		info, _, _, err := p.api.GetFileInfoContext(ctx, a.Ref, 0, 0)
		if err != nil {
			return agent.Fetched{}, classify(err)
		}
		address = info.URLPrivate
	}
	content := &boundedBuffer{data: []byte{}, limit: limit}
	err := p.api.GetFileContext(ctx, address, content)
	switch {
	case errors.Is(err, agent.ErrTooBig):
		return agent.Fetched{}, agent.ErrTooBig
	case err != nil && strings.Contains(err.Error(), "sign-in page"):
		return agent.Fetched{}, words.Failure{EN: "the bot may not read the file; the Slack app needs the scope files:read",
			ZH: "机器人无权读取该文件，Slack 应用需要 files:read 权限"}
	case err != nil:
		return agent.Fetched{}, classify(err)
	}
	return agent.Fetched{Data: content.data}, nil
}

type boundedBuffer struct {
	data  []byte
	limit int
}

func (b *boundedBuffer) Write(more []byte) (int, error) {
	if len(b.data)+len(more) > b.limit {
		return 0, agent.ErrTooBig
	}
	b.data = append(b.data, more...)
	return len(more), nil
}

// fetchRoot reads the message that a thread hangs from.
func (p *Platform) fetchRoot(ctx context.Context, ref string) (agent.Fetched, error) {
	channel, ts, _ := strings.Cut(ref, "/")
	thread, _, _, err := p.api.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{ChannelID: channel, Timestamp: ts, Limit: 1})
	if err != nil || len(thread) == 0 {
		return agent.Fetched{}, classify(err)
	}
	root := thread[0]
	said := root.Text
	for _, card := range root.Attachments { // where other apps' alerts have their words
		said += "\n" + cmp.Or(strings.TrimSpace(card.Title+"\n"+card.Text), card.Fallback)
	}
	author := cmp.Or(root.Username, root.BotID)
	if root.User != "" {
		author = p.profileOf(ctx, root.User).name
	}
	var files []file
	for _, f := range root.Files {
		files = append(files, file{ID: f.ID, Name: f.Name, Size: f.Size, URL: f.URLPrivate, External: f.IsExternal})
	}
	fetched := agent.Fetched{Attachments: attachments(files)}
	if said != "" {
		fetched.Quote = author + ": " + p.readable(ctx, said)
	}
	return fetched, nil
}

func (p *Platform) upload(ctx context.Context, channel string, post connectors.Post) error {
	if len(post.File) == 0 {
		return &connectors.SendError{Fault: connectors.Rejected, Err: words.Failure{EN: "an empty file cannot be sent to Slack",
			ZH: "Slack 不接受空文件"}}
	}
	_, err := p.api.UploadFileContext(ctx, slack.UploadFileParameters{Channel: channel, ThreadTimestamp: post.Topic,
		Filename: post.FileName, Title: post.FileName, FileSize: len(post.File), Reader: bytes.NewReader(post.File)})
	return classify(err)
}
