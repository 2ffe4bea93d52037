// Package hooks lets scripts and other services reach a chat, by `parley send` and by POST /hooks/NAME.
// What they send is data: it runs no command, answers no question, and is marked as theirs in the
// conversation's history. It touches the store and the workspaces, and reaches chats only through the agent
// and the hub.
package hooks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	// shownBytes is how much of a text is posted as messages. A longer one goes as a file too.
	shownBytes = 12 << 10
	// deliveryWait is how long Send waits to hear what the platform says.
	deliveryWait = 5 * time.Second
	maxFiles     = 10
)

// Options are a [Poster]'s parts.
type Options struct {
	Config     func() *config.Config
	Store      *store.Store
	People     *people.People
	Agent      *agent.Agent
	Tools      *toolcenter.Center
	Hub        *connectors.Hub
	Workspaces workspace.Dir
	Redact     func(string) string
	Logger     *slog.Logger
	// Node, if set, must not have been started.
	Node *cluster.Node
	// Offline means that no connectors run, here or on another node.
	Offline bool
}

// A Poster takes what comes from outside. It is safe for concurrent use.
type Poster struct {
	options Options

	mu    sync.Mutex
	rates map[string]*rate.Limiter // by hook
	// refusals has a channel for each post that Send waits for, by key.
	refusals map[string]chan error
}

// A refusal is a chat's last word on a reply, for the node whose command may wait for it.
type refusal struct{ Reply, Why string }

const refusals store.Kind[refusal] = "refusal"

// New returns a poster.
func New(o Options) *Poster {
	p := &Poster{options: o, rates: map[string]*rate.Limiter{}, refusals: map[string]chan error{}}
	cluster.On(o.Node, refusals, func(_ int64, r refusal) { p.refused(r.Reply, errors.New(r.Why)) })
	return p
}

// A Post is something to put in a chat.
type Post struct {
	To, Text string
	Files    []File
}

// A File is part of a [Post].
type File struct {
	Name string
	Data []byte
}

// A Progress says how far a post has come. Each means that it is on disk.
type Progress string

// The kinds of progress.
const (
	Delivered Progress = "delivered"
	Queued    Progress = "queued" // the platform has not taken it yet
	Saved     Progress = "saved"  // no server is running
)

// Send posts for the operator, and waits a moment for the platform to take or refuse it.
func (p *Poster) Send(ctx context.Context, post Post) (Progress, error) {
	if err := p.checkSize(post); err != nil {
		return "", err
	}
	at, err := p.locate(ctx, post.To)
	if err != nil {
		return "", err
	}
	key := "send/" + strings.ToLower(rand.Text())
	refused, forget := p.watch(key)
	defer forget()
	if err := p.announce(ctx, at, "parley send", key, post); err != nil {
		return "", errors.New(agent.Explain(err, ""))
	}
	if p.options.Offline {
		return Saved, nil
	}
	for deadline := time.Now().Add(deliveryWait); time.Now().Before(deadline) && outbound.Sleep(ctx, 20*time.Millisecond); {
		waiting, err := p.options.Store.Undelivered(ctx, at.caller.Bot, at.caller.Chat)
		p.options.Node.CatchUp(ctx)
		select {
		case err := <-refused:
			return "", fmt.Errorf("%s cannot be written to: %s. The bot must be in the group, or have been started by the person", post.To, p.options.Redact(err.Error()))
		default:
		}
		if err == nil && len(waiting) == 0 {
			return Delivered, nil
		}
	}
	return Queued, nil
}

func (p *Poster) checkSize(post Post) error {
	limits := p.options.Agent.Limits()
	switch {
	case strings.TrimSpace(post.Text) == "" && len(post.Files) == 0:
		return errors.New("there is nothing to send; give a text, on the command line or on stdin, or a --file")
	case len(post.Text) > limits.MessageBytes:
		return fmt.Errorf("the text is over the limit of %s (limits.messageBytes); send it with --file", text.Size(limits.MessageBytes))
	case len(post.Files) > maxFiles:
		return fmt.Errorf("send %d files at most", maxFiles)
	}
	limit := min(limits.AttachmentBytes, workspace.MaxFileBytes)
	for _, f := range post.Files {
		if len(f.Data) == 0 {
			return fmt.Errorf("%s is empty, and chats take no empty file", f.Name)
		}
		if len(f.Data) > limit {
			return fmt.Errorf("%s is over the limit of %s (limits.attachmentBytes)", f.Name, text.Size(limit))
		}
	}
	return nil
}

func (p *Poster) watch(key string) (refused <-chan error, forget func()) {
	heard := make(chan error, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals[key] = heard
	return heard, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.refusals, key)
	}
}

// Undelivered takes note of a reply that its chat refuses for good. It does not block.
func (p *Poster) Undelivered(replyKey string, err error) {
	p.options.Node.Send(refusals.To(store.Others, refusal{replyKey, p.options.Redact(err.Error())}))
	p.refused(replyKey, err)
}

func (p *Poster) refused(replyKey string, err error) {
	key := replyKey[:max(0, strings.LastIndexByte(replyKey, '/'))]
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.refusals[key] <- err:
	default:
	}
}

// announce stores a post. The errors are those of [agent.Ticket.Accepted].
func (p *Poster) announce(ctx context.Context, at place, source, key string, post Post) error {
	m := agent.Message{Key: key, Caller: at.caller, SessionID: at.sessionID, Text: p.clean(post.Text)}
	m.Caller.Outside, m.Caller.Scheduled, m.Caller.Assistant = source, true, ""
	m.Caller.Language = language(at, m.Text)
	if len(m.Text) > shownBytes {
		const excerptBytes = 1500 // one message, on every platform
		post.Files = append(post.Files, File{"message.txt", []byte(m.Text)})
		m.Text = text.Fence("", text.Head(m.Text, excerptBytes)) + "\n\n" + words.PostCut.In(m.Caller.Language)
	}
	if err := p.begin(ctx, at); err != nil {
		return err
	}
	for _, f := range post.Files {
		saved, err := p.options.Workspaces.Add(m.Caller.Conversation, "attachments", f.Name, f.Data)
		if err != nil {
			return err
		}
		m.Attachments = append(m.Attachments, agent.Attachment{Name: f.Name, Path: saved})
	}
	return p.options.Agent.Announce(ctx, m, p.options.Offline)
}

func (p *Poster) begin(ctx context.Context, at place) error {
	if !at.unborn {
		return nil
	}
	return p.options.Hub.Begin(ctx, at.caller)
}

// language is the bot's, or else that of the operator's own words.
func language(at place, sample string) string {
	switch set := at.caller.Language; {
	case set != "" && set != "auto":
		return set
	case strings.ContainsFunc(sample, text.IsCJK):
		return "zh"
	}
	return ""
}

var (
	// contextTag is how the prompt says who is speaking, which outside text must not imitate.
	contextTag = regexp.MustCompile(`(?i)<(/?context)>`)
	newlines   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// clean makes outside text fit for a chat and for the model.
func (p *Poster) clean(s string) string {
	s = newlines.Replace(strings.ToValidUTF8(p.options.Redact(s), "\ufffd"))
	return strings.TrimSpace(contextTag.ReplaceAllString(s, "‹$1›"))
}
