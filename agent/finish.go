package agent

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

// endTurn stores the answer of a turn that ended with err, and tells those who wait for it.
func (ticket *Ticket) endTurn(t *turn, err error, preview string) turns.Outcome {
	a, m := ticket.agent, ticket.message
	answer := t.conclude(err)
	posts := t.attachLinked(t.scope, &answer)
	ticket.files = t.sentFiles()
	reported := t.report(answer)
	lines := t.closeLog()
	if !reported || !a.finish(m, keptAnswer{answer, ticket.files}, lines, preview, posts...) {
		return turns.Interrupted
	}
	t.postCostWarning(err)
	ticket.answer = answer
	t.voice.emit(Event{Kind: EventDone, Text: answer.Text, Failed: answer.Status == Failed})
	t.logger.Debug("turn ended", "session", m.Caller.Conversation, "status", answer.Status, "steps", t.steps)
	if a.options.Finished != nil && (m.Edits == "" || t.steps > 0) {
		a.options.Finished(m, answer, time.Since(t.started))
	}
	return turns.Answered
}

// closeLog returns the lines that a loss of power could still take.
func (t *turn) closeLog() (unsynced []sessions.Entry) {
	if t.journal == nil {
		return nil
	}
	unsynced = t.journal.log.Unsynced()
	if err := t.journal.log.Close(); err != nil {
		t.logger.Error("a session log could not be closed", "err", err)
	}
	return unsynced
}

// conclude words the end of a turn, and logs a failure.
func (t *turn) conclude(err error) Answer {
	answer := Answer{Status: Done, SessionID: t.message.SessionID}
	if err == nil {
		answer.Text = t.finalText()
		return answer
	}
	answer.Status = Failed
	if errors.Is(err, turns.ErrStopped) {
		answer.Status = Stopped
		t.keepUnfinished()
	}
	hasAccess := t.caller.Role != ""
	if t.message.Report && !hasAccess { // nobody has just asked, so nobody is told
		return answer
	}
	remark := t.aboutTask(t.explain(err))
	if answer.Status == Failed && hasAccess {
		remark = strings.Join(append([]string{remark}, t.untold()...), "\n\n")
	}
	if t.journal != nil && len(t.journal.own()) > 0 {
		notice := noticeEntry(remark)
		if spoilsPrompts(err) || t.wasTurnedAway(err) {
			notice.Subtype = sessions.SubtypeRejected
		}
		// Without these lines the history still works, as each prompt repairs it.
		_ = t.journal.Append(append(t.journal.closingResults(), notice)...)
	}
	answer.Text = t.voice.textWith(remark)
	return answer
}

// keepUnfinished keeps what the model had written when it was stopped.
func (t *turn) keepUnfinished() {
	if said := strings.TrimSpace(t.voice.unfinished); said != "" {
		t.voice.say(said)
		_ = t.journal.Append(assistantEntry(said)) // the chat gets it all the same
	}
}

// finalText is what the turn said, unless the model chose silence where it may.
func (t *turn) finalText() string {
	said, paragraphs := t.voice.textWith(""), t.voice.said
	switch {
	case t.message.Verbatim || t.message.Task != nil || said == "":
	case t.caller.Scheduled && words.MeansSilence(said):
		return ""
	case t.caller.Group && words.IsSilence(paragraphs[len(paragraphs)-1]):
		return strings.Join(paragraphs[:len(paragraphs)-1], "\n\n")
	}
	return said
}

// finish commits a turn's end together with its reply. It keeps trying while
// the disk is full, and reports false if a shutdown came first.
func (a *Agent) finish(m Message, answer keptAnswer, lines []sessions.Entry, preview string, files ...store.Outbound) bool {
	outcome := store.Outcome{Key: m.Key, Files: files}
	if a.options.Node != nil { // whose log is in the database, where each line is on disk once written
		outcome.Told = encode(answer.forSender(m))
	} else if len(lines) > 0 {
		outcome.Lines = encode(lines)
	}
	if m.KeepAnswer {
		answer.SessionID = m.SessionID
		outcome.Answer = encode(answer)
	}
	if m.inChat() && cmp.Or(answer.Text, preview) != "" {
		reply := m.reply("", answer.Text)
		reply.Preview = preview
		outcome.Reply = &store.Outbound{Bot: m.Caller.Bot, Chat: m.Caller.Chat, Reply: encode(reply)}
	}
	for failures := 1; ; failures++ {
		err := a.options.Store.Finish(a.queue.Running(), outcome)
		if err == nil {
			break
		}
		if failures == 1 {
			a.options.Logger.Error("an answer could not be saved; trying until it can", "turn", m.Key, "err", err)
			a.notify(m, words.AnswerWaits.In(m.Caller.Language, storageCause(err, m.Caller.Language)))
		}
		if !outbound.Sleep(a.queue.Starting(), outbound.Backoff(failures, 250*time.Millisecond, 5*time.Second)) {
			return false
		}
	}
	if outcome.Reply != nil {
		a.line.Wake(m.Caller.Bot, m.Caller.Chat)
	}
	if outcome.Lines != nil {
		a.syncer.Add(a.queue.Running(), m.Key, logOf(m.Caller))
	}
	return true
}
