package agent

import (
	"slices"

	"github.com/parley/parley/sessions"
)

// A keptAnswer is what a repeat of a message's key gets.
type keptAnswer struct {
	Answer
	Files []string `json:"files,omitempty"`
}

// forSender leaves out the text of a chat's answer, which goes by the outbox.
func (k keptAnswer) forSender(m Message) keptAnswer {
	if m.inChat() {
		k.Text = ""
	}
	return k
}

// Files waits for the answer, and returns the workspace paths of the files that
// came with it. A chat has had its own already.
func (t *Ticket) Files() []string {
	<-t.Done()
	return t.files
}

// keepSent announces a file, and returns the path of a copy to send. With no room for one, the file itself is sent.
func (t *turn) keepSent(file string) string {
	t.voice.emit(Event{Kind: EventFile, Text: file})
	if t.message.Task != nil && t.caller.Bot == "" && !t.message.Task.Background { // its parent sends it
		return file
	}
	kept, err := t.agent.options.Workspaces.KeepSent(t.caller.Conversation, file)
	if err != nil {
		t.logger.Warn("a file to send could not be copied", "err", err)
		return file
	}
	return kept
}

func sentEntry(file string) sessions.Entry {
	return sessions.Entry{Type: sessions.Meta, Subtype: sessions.SubtypeSent, Message: sessions.Message{Content: sessions.Text(file)}}
}

// sentFiles reads the log, so that it has those from before a restart too.
func (t *turn) sentFiles() (files []string) {
	if t.journal == nil {
		return nil
	}
	for _, e := range t.journal.own() {
		if e.Subtype == sessions.SubtypeSent && !slices.Contains(files, e.Message.Content.Text()) {
			files = append(files, e.Message.Content.Text())
		}
	}
	return files
}
