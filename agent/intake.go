package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/sessions"
)

const (
	maxAttachments = 30
	fetchTimeout   = 2 * time.Minute
	// inlineBytes is how much of an attached text the model gets without asking.
	inlineBytes = 8 << 10
)

// stageMessage makes the turn's message its first line, with its attachments saved and read.
func (t *turn) stageMessage(ctx context.Context) error {
	line, err := t.readMessage(ctx, t.message)
	if err != nil {
		return err
	}
	line.Context = t.groupTalk(ctx, t.message) + t.situation(ctx)
	t.journal.stage(line)
	return nil
}

// readMessage returns a message of the turn's person as a line of the log.
func (t *turn) readMessage(ctx context.Context, m Message) (sessions.Entry, error) {
	var content sessions.Content
	quotes, pending := []string{m.Quote}, slices.Clone(m.Attachments)
	var unread []string
	for i := 0; i < len(pending); i++ {
		a := pending[i]
		if a.Ref != "" && slices.Contains(pending[:i], a) { // each item of an album quotes the same message
			continue
		}
		fetched, err := t.fetch(ctx, m, a, i)
		var blocks sessions.Content
		if err == nil && fetched.Data != nil {
			blocks, err = t.readAttachment(ctx, a, fetched.Data)
		}
		if ctx.Err() != nil {
			return sessions.Entry{}, context.Cause(ctx)
		}
		if err != nil {
			name := cmp.Or(a.Name, "an attachment")
			blocks = append(blocks, prompt.Note("%s could not be read: %v", name, err))
			unread = append(unread, words.Unreadable.In(t.caller.Language, text.Code(name), t.whyUnread(err)))
		}
		content = append(content, blocks...)
		quotes = append(quotes, fetched.Quote)
		pending = append(pending, fetched.Attachments...)
	}
	for _, quote := range quotes {
		if quote != "" {
			content = append(content, sessions.Text("> "+strings.ReplaceAll(quote, "\n", "\n> "))...)
		}
	}
	if m.Text != "" || len(content) == 0 {
		content = append(content, sessions.Text(m.Text)...)
	}
	t.voice.say(strings.Join(unread, "\n"))
	return t.lineOf(m, content), nil
}

func (t *turn) lineOf(m Message, content sessions.Content) sessions.Entry {
	line := sessions.Entry{Type: sessions.User, Speaker: speakerName(t.caller.Name), Source: m.Edits, Message: sessions.Message{Content: content}}
	switch {
	case m.Caller.Outside != "" && !m.Report:
		line.Subtype = sessions.SubtypeOutside
	case m.unasked():
		line.Subtype = sessions.SubtypeUnasked
	case m.Merged:
		line.Subtype = sessions.SubtypeMerged
	}
	if t.caller.Group {
		line.Identity = t.caller.Identity
	}
	if t.caller.Group && m.Report { // the task may have used its person's own accounts
		line.PrivateTo = t.caller.Person
	}
	return line
}

func (t *turn) fetch(ctx context.Context, m Message, a Attachment, nth int) (fetched Fetched, err error) {
	limit := t.settings.Limits.AttachmentBytes
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	switch {
	case nth >= maxAttachments:
		err = refusal(t.caller, words.TooManyFiles, maxAttachments)
	case a.Kind == Unsupported:
		err = refusal(t.caller, words.KindUnknown)
	case a.Size > limit:
		err = ErrTooBig
	case a.Path != "":
		fetched.Data, err = t.agent.options.Workspaces.Read(t.caller.Conversation, a.Path, limit)
	default:
		fetched, err = t.agent.options.Chats.Fetch(ctx, m, a, limit)
	}
	if errors.Is(err, ErrTooBig) {
		err = refusal(t.caller, words.FileTooBig, text.Size(limit))
	}
	return fetched, err
}

// readAttachment saves a file to the workspace and says what the model gets of it.
func (t *turn) readAttachment(ctx context.Context, a Attachment, data []byte) (_ sessions.Content, err error) {
	saved := a.Path
	if saved == "" {
		saved, err = t.agent.options.Workspaces.Add(t.caller.Conversation, "attachments", a.Name, data)
		if err != nil {
			return nil, errors.New(storageCause(err, t.caller.Language))
		}
	}
	content := sessions.Content{prompt.Note("attached: %s, %d bytes", saved, len(data))}
	var read sessions.Content
	switch {
	case a.Kind == Voice && t.settings.Transcribe == nil:
		err = refusal(t.caller, words.NoSpeech)
	case a.Kind == Voice:
		heard, err := t.transcribe(ctx, a.Name, data)
		if err != nil {
			return content, err
		}
		return sessions.Content{prompt.Note("a voice message, transcribed"), {Type: sessions.BlockText, Text: heard}}, nil
	case http.DetectContentType(data) == "application/pdf" && t.models()[0].TakesPDF():
		read = sessions.Content{{Type: sessions.BlockDocument, Path: saved}}
	case document.PictureType(data) != "":
		read, err = t.readPicture(ctx, saved, data)
	default:
		read, err = t.readText(ctx, saved, data)
	}
	return append(content, read...), err
}

// readText returns the start of a workspace file's text.
func (t *turn) readText(ctx context.Context, saved string, data []byte) (sessions.Content, error) {
	read, err := document.Read(ctx, document.Source{Data: data})
	if err != nil {
		return nil, err
	}
	content := sessions.Text(read.Noted(text.Fence("", text.Head(read.Body, inlineBytes))))
	if read.Guessed != "" {
		content = append(content, prompt.Note("if that looks wrong, read_file takes another encoding"))
	}
	if len(read.Body) > inlineBytes {
		content = append(content, prompt.Note("that is only the start; read_file has all of %s", saved))
	}
	if read.Cut {
		return content, refusal(t.caller, words.TextCut, text.Size(document.MaxTextBytes))
	}
	return content, nil
}

// readPicture returns a workspace picture as models take it. The original stays as it is.
func (t *turn) readPicture(ctx context.Context, saved string, data []byte) (sessions.Content, error) {
	picture, err := document.Fit(ctx, data)
	if err != nil {
		return nil, err
	}
	if picture.Changed {
		sum := sha256.Sum256(data) // a picture that is read again makes no second copy
		saved = fmt.Sprintf("scaled/%x.%s", sum[:8], strings.TrimPrefix(picture.Type, "image/"))
		if err := t.agent.options.Workspaces.Write(t.caller.Conversation, saved, picture.Data); err != nil {
			return nil, errors.New(storageCause(err, t.caller.Language))
		}
	}
	return sessions.Content{{Type: sessions.BlockImage, Path: saved}}, nil
}

func (t *turn) whyUnread(err error) string {
	t.logger.Info("an attachment could not be read", "err", err)
	return t.agent.options.Redact(words.Why(err, t.caller.Language))
}
