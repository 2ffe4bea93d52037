package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// A finishedTurn is one of an earlier run, whose lines the log may lack.
type finishedTurn struct {
	message Message
	lines   []sessions.Entry
}

// restore queues what the inbox holds from an earlier run.
func (a *Agent) restore(rows []store.Inbound) {
	unsynced := map[string][]finishedTurn{}
	for _, row := range rows {
		var turn finishedTurn
		err := json.Unmarshal(row.Message, &turn.message)
		if err == nil && row.Finished {
			err = json.Unmarshal(row.Lines, &turn.lines)
		}
		switch name := logOf(turn.message.Caller); {
		case err != nil:
			a.options.Logger.Error("an inbox row cannot be read, and is left as it is", "turn", row.Key, "err", err)
		case row.Finished:
			unsynced[name] = append(unsynced[name], turn)
		default:
			t := a.newTicket(turn.message, false)
			t.preview = row.Preview
			a.line.adopt(t)
			a.queue.Restore(t.entry, row.Crashes)
		}
	}
	for name, turns := range unsynced {
		a.queue.RepairFirst(name, func(ctx context.Context) { a.repairLog(ctx, name, turns) })
	}
}

// repairLog appends to a log what a loss of power may have taken from it.
func (a *Agent) repairLog(ctx context.Context, name string, turns []finishedTurn) {
	var lines []sessions.Entry
	for _, turn := range turns {
		lines = append(lines, turn.lines...)
	}
	log, err := a.options.Logs.Open(name, turns[0].message.header())
	if err == nil {
		err = errors.Join(log.Restore(lines), log.Close())
	}
	if err != nil {
		a.options.Logger.Error("a session log could not be checked after a restart", "session", name, "err", err)
		return
	}
	for _, turn := range turns {
		a.syncer.Add(ctx, turn.message.Key, name)
	}
}

// resume picks a turn up from its lines in the log, and reports whether they hold its end.
func (t *turn) resume(ctx context.Context) (finished bool, err error) {
	own := slices.DeleteFunc(slices.Clone(t.journal.own()), func(e sessions.Entry) bool { return e.Subtype == sessions.SubtypeSent })
	for _, e := range own[:len(own)-1] {
		if e.Undoes != "" {
			t.voice.say(e.Message.Content.Text())
		}
	}
	for _, e := range own {
		if e.Type == sessions.Assistant {
			t.steps++
			t.generator.Spent += e.Usage.Input + e.Usage.Output - e.Usage.Cached
			t.voice.say(e.Message.Content.Text())
		}
	}
	switch last := own[len(own)-1]; {
	case last.Subtype == sessions.SubtypeEdit:
		return true, nil
	case last.Type == sessions.System:
		t.voice.say(last.Message.Content.Text())
		return true, nil
	case last.Type == sessions.Assistant && len(last.Message.Content.Of(sessions.BlockToolUse)) == 0:
		return true, nil
	}
	if err := t.becomeSpeakerOf(ctx, own); err != nil {
		return false, err
	}
	return false, t.recoverCalls(ctx)
}
