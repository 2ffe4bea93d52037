package agent

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/parley/parley/internal/outbound"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
)

// A rejection is a refusal after which the turn is left out of later prompts,
// since it would fail them too.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// conclude words the end of a turn. It reports false if the turn is to go on
// after a restart.
func (t *turn) conclude(err error) (answer Answer, ok bool) {
	language := t.caller.Language
	answer = Answer{Status: Failed, SessionID: t.message.SessionID}
	var refused Refusal
	switch {
	case err == nil:
		answer.Status, answer.Text = Done, t.finalText()
		return answer, true
	case errors.Is(err, errShutdown):
		return answer, false
	case errors.Is(err, errStopped):
		answer.Status, answer.Text = Stopped, words.Stopped.In(language)
	case errors.As(err, &refused):
		answer.Text = string(refused)
	case errors.Is(err, errBug):
		answer.Text = words.Bug.In(language)
	case errors.Is(err, sessions.ErrUnreadable):
		t.logger.Error("a turn failed", "err", err)
		answer.Text = words.LogUnreadable.In(language)
	default:
		t.logger.Error("a turn failed", "err", err)
		answer.Text = words.CannotSave.In(language, storageCause(err, language))
	}
	answer.Text = t.aboutTask(answer.Text)
	if t.log != nil && len(t.own()) > 0 {
		notice := noticeEntry(answer.Text)
		if errors.As(err, new(rejection)) {
			notice.Subtype = sessions.SubtypeRejected
		}
		// Without these lines the history still works, as each prompt repairs it.
		_ = t.append(append(t.closeCalls(), notice)...)
	}
	answer.Text = t.textWith(answer.Text)
	return answer, true
}

// finalText is what the turn said, unless the model chose silence where it may.
func (t *turn) finalText() string {
	said := t.textWith("")
	switch {
	case t.message.Verbatim || said == "":
	case t.caller.Scheduled && strings.HasSuffix(bareWords(said), silence):
		return ""
	case t.caller.Group && isSilence(t.said[len(t.said)-1]):
		return strings.Join(t.said[:len(t.said)-1], "\n\n")
	}
	return said
}

// finish commits a turn's end together with its reply. It keeps trying while
// the disk is full, and reports false if a shutdown came first.
func (a *Agent) finish(m Message, answer Answer, lines []sessions.Entry, preview string) bool {
	outcome := store.Outcome{Key: m.Key}
	if len(lines) > 0 {
		outcome.Lines = encode(lines)
	}
	if m.KeepAnswer {
		answer.SessionID = m.SessionID
		outcome.Answer = encode(answer)
	}
	if m.Caller.Bot != "" && cmp.Or(answer.Text, preview) != "" {
		reply := m.reply("", answer.Text)
		reply.Preview = preview
		outcome.Reply = &store.Outbound{Bot: m.Caller.Bot, Chat: m.Caller.Chat, Reply: encode(reply)}
	}
	for failures := 1; ; failures++ {
		err := a.options.Store.Finish(a.ctx, outcome)
		if err == nil {
			break
		}
		if failures == 1 {
			a.options.Logger.Error("an answer could not be saved; trying until it can", "turn", m.Key, "err", err)
			a.notify(m, words.AnswerWaits.In(m.Caller.Language, storageCause(err, m.Caller.Language)))
		}
		if !outbound.Sleep(a.starting, outbound.Backoff(failures, 250*time.Millisecond, 5*time.Second)) {
			return false
		}
	}
	if outcome.Reply != nil {
		a.options.Chats.Wake(m.Caller.Bot, m.Caller.Chat)
	}
	if outcome.Lines != nil {
		a.syncer.add(a.ctx, m)
	}
	return true
}
