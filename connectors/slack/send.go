package slack

import (
	"cmp"
	"context"
	"strings"

	"github.com/slack-go/slack"

	"github.com/parley/parley/connectors"
)

// streamMark starts the handle of a message whose stream may still be open. Any other handle is a ts.
const streamMark = "stream:"

// A recipient is who a stream is for.
type recipient struct{ user, team string }

func inThread(topic string) slack.MsgOption {
	if topic == "" {
		return slack.MsgOptionCompose()
	}
	return slack.MsgOptionTS(topic)
}

// Send implements [connectors.Platform].
func (p *Platform) Send(ctx context.Context, post connectors.Post) error {
	channel, err := p.channelOf(ctx, post.Chat)
	if err != nil {
		return err
	}
	if post.FileName != "" && post.Plain == "" {
		return p.upload(ctx, channel, post)
	}
	if post.Plain == "" && post.Rich == "" {
		return p.remove(ctx, channel, post.Preview)
	}
	ts, err := p.write(ctx, channel, post)
	if err == nil && post.Keep != nil {
		post.Keep(ts)
	}
	return err
}

// write puts the whole of a post in its preview's place, or else in a new message.
func (p *Platform) write(ctx context.Context, channel string, post connectors.Post) (ts string, err error) {
	if post.Preview != "" {
		err = p.edit(ctx, channel, post)
		if !isGone(err) {
			return strings.TrimPrefix(post.Preview, streamMark), err
		}
		_ = p.remove(ctx, channel, post.Preview) // the answer matters more
	}
	_, ts, err = p.api.PostMessageContext(ctx, channel, content(post, false), inThread(post.Topic),
		slack.MsgOptionDisableMarkdown(), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
	return ts, classify(err)
}

// isGone reports whether a message can never be edited again.
func isGone(err error) bool {
	return says(err, "message_not_found", "cant_update_message", "edit_window_closed", "streaming_state_conflict", "block_mismatch")
}

func (p *Platform) edit(ctx context.Context, channel string, post connectors.Post) error {
	ts, err := p.endStream(ctx, channel, post.Preview)
	if err != nil {
		return err
	}
	_, _, _, err = p.api.UpdateMessageContext(ctx, channel, ts, content(post, true))
	return classify(err)
}

func (p *Platform) remove(ctx context.Context, channel, handle string) error {
	ts, err := p.endStream(ctx, channel, handle)
	if err != nil || ts == "" {
		return err
	}
	_, _, err = p.api.DeleteMessageContext(ctx, channel, ts)
	if says(err, "message_not_found") {
		return nil
	}
	return classify(err)
}

// endStream returns the ts of a handle's message, which can then be edited.
func (p *Platform) endStream(ctx context.Context, channel, handle string) (string, error) {
	ts, isStream := strings.CutPrefix(handle, streamMark)
	if !isStream {
		return ts, nil
	}
	p.streamed.Remove(channel + "/" + ts)
	_, _, err := p.api.StopStreamContext(ctx, channel, ts)
	if isRefusal(err) { // Slack ends a stream itself after five minutes
		return ts, nil
	}
	return ts, classify(err)
}

// Preview implements [connectors.Platform]. In a thread it streams, for as long as
// Slack lets it and the text only grows. Otherwise it edits.
func (p *Platform) Preview(ctx context.Context, post connectors.Post) (string, error) {
	channel, err := p.channelOf(ctx, post.Chat)
	if err != nil {
		return "", err
	}
	whole := cmp.Or(post.Rich, escape(post.Plain))
	ts := strings.TrimPrefix(post.Preview, streamMark)
	asker, asked := p.askers.Get(post.Chat + "/" + post.ReplyTo)
	sent, isOpen := p.streamed.Get(channel + "/" + ts)
	switch added, grew := strings.CutPrefix(whole, sent); {
	case ts == "" && post.Topic != "" && asked:
		_, ts, err = p.api.StartStreamContext(ctx, channel, slack.MsgOptionMarkdownText(whole), inThread(post.Topic),
			slack.MsgOptionRecipientUserID(asker.user), slack.MsgOptionRecipientTeamID(asker.team))
	case !isOpen || !grew:
		return p.write(ctx, channel, post)
	case added != "":
		_, _, err = p.api.AppendStreamContext(ctx, channel, ts, slack.MsgOptionMarkdownText(added))
	}
	if isRefusal(err) {
		return p.write(ctx, channel, post)
	}
	if err != nil {
		p.streamed.Remove(channel + "/" + ts) // what it holds is in doubt
		return "", classify(err)
	}
	p.streamed.Add(channel+"/"+ts, whole)
	return streamMark + ts, nil
}

// RemoveButtons implements [connectors.Tidier].
func (p *Platform) RemoveButtons(ctx context.Context, post connectors.Post) error {
	channel, err := p.channelOf(ctx, post.Chat)
	if err != nil {
		return err
	}
	return p.edit(ctx, channel, post)
}
