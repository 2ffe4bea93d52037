package web

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	channel = "web"
	// chatSession is each person's one conversation here; /new starts it afresh.
	chatSession  = "chat"
	linesShown   = 200
	maxLiveChats = 1000
	refresh      = 100 * time.Millisecond
)

// A liveChat is what the log does not hold of a conversation. Console.mu guards it.
type liveChat struct {
	tickets []*agent.Ticket
	// text is the answer so far, of which the log has the first logged bytes.
	text     string
	logged   int
	activity string
	// note is the answer to a command, or a remark of Parley's own.
	note string
}

func (l *liveChat) busy() bool {
	l.tickets = slices.DeleteFunc(l.tickets, func(t *agent.Ticket) bool {
		select {
		case <-t.Done():
			return true
		default:
			return false
		}
	})
	return len(l.tickets) > 0
}

func (c *Console) live(conversation string, do func(*liveChat)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turning[conversation] == nil {
		maps.DeleteFunc(c.turning, func(_ string, l *liveChat) bool { return len(c.turning) >= maxLiveChats && !l.busy() })
		c.turning[conversation] = &liveChat{}
	}
	do(c.turning[conversation])
}

// inChat returns the caller in their own conversation.
func inChat(r request) toolcenter.Caller {
	r.caller.Conversation = sessions.Name(channel, chatSession+"."+r.caller.Person)
	return r.caller
}

func (c *Console) chatPage(r request) (templ.Component, error) { return chatPage(r), nil }

func (c *Console) send(r request) (templ.Component, error) {
	if err := r.ParseMultipartForm(1 << 20); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return nil, err
	}
	m := agent.Message{Caller: inChat(r), SessionID: chatSession + "." + r.caller.Person, Text: r.field("text"), Steers: true}
	var err error
	m.Attachments, err = c.saveUploads(r, m.Caller.Conversation)
	if err != nil || m.Text == "" && m.Attachments == nil {
		return nil, cmp.Or(err, errors.New("write something first"))
	}
	isCommand := c.options.Agent.IsCommand(m.Text)
	c.live(m.Caller.Conversation, func(l *liveChat) { l.note = "" })
	ticket := c.options.Agent.Submit(r.Context(), m, func(e agent.Event) {
		c.live(m.Caller.Conversation, func(l *liveChat) { l.observe(e, isCommand) })
	})
	if err := ticket.Accepted(); err != nil {
		return nil, errors.New(agent.Explain(err, r.caller.Language))
	}
	c.live(m.Caller.Conversation, func(l *liveChat) { l.tickets = append(l.tickets, ticket) })
	r.w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func (l *liveChat) observe(e agent.Event, isCommand bool) {
	switch e.Kind {
	case agent.EventText:
		l.text, l.activity = e.Text, ""
	case agent.EventToolStarted, agent.EventToolProgress:
		l.logged, l.activity = len(l.text), strings.TrimSpace(e.Tool+" "+e.Text)
	case agent.EventNotice:
		l.activity = e.Text
	case agent.EventDone:
		if isCommand || e.Failed {
			l.note = e.Text
		}
		if !isCommand {
			l.text, l.logged, l.activity = "", 0, ""
		}
	}
}

func (c *Console) saveUploads(r request, conversation string) (attachments []agent.Attachment, err error) {
	if r.MultipartForm == nil {
		return nil, nil
	}
	defer func() { err = errors.Join(err, r.MultipartForm.RemoveAll()) }()
	for _, upload := range r.MultipartForm.File["files"] {
		if limit := c.options.Agent.Limits().AttachmentBytes; upload.Size > int64(limit) {
			return nil, fmt.Errorf("%s is over the limit of %s (limits.attachmentBytes)", upload.Filename, text.Size(limit))
		}
		f, err := upload.Open()
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(f)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		saved, err := c.options.Workspaces.Add(conversation, "attachments", upload.Filename, data)
		if err != nil {
			return nil, err
		}
		attachments = append(attachments, agent.Attachment{Name: upload.Filename, Path: saved})
	}
	return attachments, nil
}

// command runs a button's command: stop, or the answer to a question.
func (c *Console) command(r request) (templ.Component, error) {
	_, err := c.options.Agent.Command(r.Context(), inChat(r), r.field("command"))
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return nil, err
}

func download(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

func (c *Console) file(r request) (templ.Component, error) {
	data, err := c.options.Workspaces.Read(inChat(r).Conversation, r.field("path"), workspace.MaxFileBytes)
	if err == nil {
		download(r.w, path.Base(r.field("path")))
		_, _ = r.w.Write(data) // the browser reports a broken download
	}
	return nil, err
}

// events streams the parts of a page that change, each as an event named for
// its element. While an owner has it open, they can be reached for approvals.
func (c *Console) events(r request) (templ.Component, error) {
	if r.owner() {
		_, stop := c.options.Agent.WatchQuestions()
		defer stop()
	}
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("X-Accel-Buffering", "no")
	sent := map[string]string{}
	push := func(id string, part templ.Component) {
		var page strings.Builder
		_ = part.Render(r.Context(), &page) // a builder takes any write
		if sent[id] != page.String()+"." {
			sent[id] = page.String() + "."
			fmt.Fprintf(r.w, "event: %s\ndata: %s\n\n", id, strings.NewReplacer("\r", "", "\n", "\ndata: ").Replace(page.String()))
		}
	}
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	for size, ticks := int64(-1), 0; ; ticks++ {
		now, ok := c.identify(r.Request)
		if !ok || now.Role != r.caller.Role {
			return nil, nil
		}
		conversation := inChat(r).Conversation
		push("questions", questions(slices.DeleteFunc(c.options.Agent.Questions(), func(q agent.Question) bool {
			return q.ForOwners && !r.owner() || !q.ForOwners && q.Requester.Conversation != conversation
		})))
		if r.Form.Has("chat") {
			var view liveChat
			c.live(conversation, func(l *liveChat) { l.busy(); view = *l })
			if info, _ := c.options.History.Logs.Stat(conversation); info.Bytes != size { // a new chat has no log
				size = info.Bytes
				push("log", transcript(c.sinceNew(conversation), true))
			}
			push("live", liveTurn(view))
		}
		if ticks%150 == 0 {
			fmt.Fprint(r.w, ": keep-alive\n\n")
		}
		_ = http.NewResponseController(r.w).Flush() // a lost client ends the context
		select {
		case <-ticker.C:
		case <-r.Context().Done():
			return nil, nil
		case <-listen.Closing(r.Request).Done():
			return nil, nil
		}
	}
}

func shown(e sessions.Entry) bool {
	return e.Type != sessions.Meta && (e.Undoes == "" || e.Message.Content.Text() != "")
}

// sinceNew returns the chat's last lines, back to the latest /new.
func (c *Console) sinceNew(conversation string) []sessions.Entry {
	page, _ := c.options.History.Read(conversation, 0, linesShown, shown) // a turn reports a log that cannot be read
	for i, e := range slices.Backward(page.Entries) {
		if e.Compaction != nil && e.Compaction.Trigger == "new" {
			return page.Entries[i+1:]
		}
	}
	return page.Entries
}
