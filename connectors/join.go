package connectors

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter"
)

// A joiner is [People] who can join a chat account to a sign-on.
type joiner interface {
	TakesJoins() bool
	ClaimJoin(ctx context.Context, c toolcenter.Caller, code, said string) (whose string, err error)
	VoidJoin(ctx context.Context, code string) error
}

// A joinRequest is "/join CODE WHOSE". It never reaches the agent, which hears only those who are admitted.
type joinRequest struct {
	joiner
	code, whose string
}

func (b *Bot) joinIn(in Incoming) (joinRequest, bool) {
	const command = "/join"
	start := strings.TrimLeft(in.Text, "` \n")
	if len(start) < len(command) || !strings.EqualFold(start[:len(command)], command) {
		return joinRequest{}, false
	}
	// A chat app may turn a pasted line into code, and its address into a link.
	fields := strings.FieldsFunc(in.Text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("`[]<>", r) })
	directory, canJoin := b.hub.options.People.(joiner)
	if !strings.EqualFold(fields[0], command) || !canJoin || !directory.TakesJoins() {
		return joinRequest{}, false
	}
	fields = append(fields, "", "")
	return joinRequest{directory, fields[1], fields[2]}, true
}

// answerJoin takes a code in private. One that a group has seen is ended.
func (b *Bot) answerJoin(ctx context.Context, in Incoming, c toolcenter.Caller, j joinRequest) error {
	if in.Group {
		err := j.VoidJoin(ctx, j.code)
		if err != nil && !errors.Is(err, people.ErrNoJoin) {
			return err
		}
		if err == nil || c.Role != "" {
			b.hub.notice(c, in.ID, config.Hint(c.Bot, words.JoinPrivate).In(c.Language))
		}
		return nil
	}
	whose, err := j.ClaimJoin(ctx, c, j.code, j.whose)
	var said string
	switch {
	case j.code == "":
		said = words.JoinHow.In(c.Language)
	case errors.Is(err, people.ErrNoJoin):
		said = words.JoinNoCode.In(c.Language)
	case errors.Is(err, people.ErrJoinTaken):
		said = words.JoinTaken.In(c.Language)
	case errors.Is(err, people.ErrJoinUnsure):
		said = words.JoinUnsure.In(c.Language, text.Code(whose), text.Code(config.PlatformOf(c.Bot).Command("join")+" "+j.code+" "+whose))
	case err != nil:
		return err
	default:
		said = words.JoinAsked.In(c.Language, text.Code(whose))
	}
	b.hub.notice(c, "", said)
	return nil
}
