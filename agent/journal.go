package agent

import (
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/sessions"
)

// A journal is a conversation's log as one turn writes it. It is safe for the
// tools that run side by side.
type journal struct {
	// key is the turn's, which each of its lines carries.
	key string
	// accepted waits until the turn's message is on disk. Nothing is written before.
	accepted func() error

	mu  sync.Mutex
	log *sessions.Log // a zero one for a turn that is only shown
	// staged lines are part of the window, but wait for that.
	staged []sessions.Entry
	// stagedWindow is the window with those lines, once it has been asked for.
	stagedWindow []sessions.Entry
}

// stage adds a line to the window at once. The next write puts it in the log.
func (j *journal) stage(e sessions.Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.Inbox = j.key
	e.UUID = uuid.NewString()
	e.Timestamp = time.Now().UTC().Truncate(time.Millisecond)
	j.staged = append(j.staged, e)
	j.stagedWindow = nil
}

func (j *journal) hasStaged() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.staged) > 0
}

// write runs do once the message is on disk, after any staged lines.
func (j *journal) write(do func() error) error {
	if err := j.accepted(); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.staged) > 0 {
		if err := j.log.Append(j.staged...); err != nil {
			return err
		}
		j.staged, j.stagedWindow = nil, nil
	}
	return do()
}

func (j *journal) flush() error { return j.write(func() error { return nil }) }

func (j *journal) Append(entries ...sessions.Entry) error {
	for i := range entries {
		entries[i].Inbox = j.key
	}
	return j.write(func() error { return j.log.Append(entries...) })
}

func (j *journal) SetState(s sessions.State) error {
	return j.changeState(func(sessions.State) (sessions.State, bool) { return s, true })
}

// changeState records the state that change returns, if it reports a change.
func (j *journal) changeState(change func(sessions.State) (sessions.State, bool)) error {
	return j.write(func() error {
		state, changed := change(j.log.State())
		if !changed {
			return nil
		}
		return j.log.SetState(state)
	})
}

func (j *journal) Compact(c sessions.Compaction, s sessions.State, summary string) error {
	return j.write(func() error { return j.log.Compact(c, s, summary) })
}

func (j *journal) sync() error { return j.write(j.log.Sync) }

func (j *journal) state() sessions.State {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.State()
}

func (j *journal) window() []sessions.Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stagedWindow != nil {
		return j.stagedWindow
	}
	window := slices.Clip(j.log.Window())
	for _, e := range j.staged {
		if e.Undoes != "" {
			window = slices.DeleteFunc(slices.Clone(window), func(old sessions.Entry) bool { return old.UndoneBy(e.Undoes) })
		}
		window = slices.Clip(slices.Concat(window, []sessions.Entry{e}))
		j.stagedWindow = window
	}
	return window
}

// own returns the lines that this turn has written, before or after a restart.
func (j *journal) own() []sessions.Entry { return prompt.Own(j.window(), j.key) }

// began reports whether a call has been marked as about to run.
func (j *journal) began(id string) bool {
	return slices.ContainsFunc(j.own(), func(e sessions.Entry) bool { return e.CallID == id })
}

// openCalls returns the turn's calls that have no result.
func (j *journal) openCalls() sessions.Content {
	var open sessions.Content
	for _, e := range j.own() {
		open = append(open, e.Message.Content.Of(sessions.BlockToolUse)...)
		for _, result := range e.Message.Content.Of(sessions.BlockToolResult) {
			open = slices.DeleteFunc(open, func(call sessions.Block) bool { return call.ID == result.ToolUseID })
		}
	}
	return open
}

// closingResults returns a result for each call that will not get its own.
func (j *journal) closingResults() (results []sessions.Entry) {
	for _, call := range j.openCalls() {
		result := "This call was not run, because the turn was interrupted first."
		if j.began(call.ID) {
			result = prompt.OutcomeUnknown
		}
		results = append(results, resultEntry(call.ID, result, true))
	}
	return results
}

func assistantEntry(said string) sessions.Entry {
	return sessions.Entry{Type: sessions.Assistant, Message: sessions.Message{Content: sessions.Text(said)}}
}

func noticeEntry(remark string) sessions.Entry {
	return sessions.Entry{Type: sessions.System, Subtype: sessions.SubtypeNotice, Message: sessions.Message{Content: sessions.Text(remark)}}
}

func resultEntry(id, result string, isError bool) sessions.Entry {
	block := sessions.Block{Type: sessions.BlockToolResult, ToolUseID: id, Content: sessions.Text(result), IsError: isError}
	return sessions.Entry{Type: sessions.User, Message: sessions.Message{Content: sessions.Content{block}}}
}
