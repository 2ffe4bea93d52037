package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"syscall"

	"github.com/parley/parley/toolcenter/workspace"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A Message is something a person, an agent or a job sent. It is stored in the
// inbox as JSON.
type Message struct {
	// Key identifies the message; a repeat is dropped for 48 hours. It is made
	// up if left empty.
	Key    string            `json:"key"`
	Caller toolcenter.Caller `json:"caller"`
	// SessionID is the id of Caller.Conversation within its channel.
	SessionID   string       `json:"sessionId"`
	Text        string       `json:"text"`
	Quote       string       `json:"quote,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// PlatformID is the chat's own id for the message.
	PlatformID string `json:"platformId,omitempty"`
	// Batch is shared by messages that make one turn if they arrive together,
	// such as an album.
	Batch string `json:"batch,omitempty"`
	// Completes is the Key of an earlier message, such as the comment before a
	// forward. Unless the model has replied to that already, one answer serves both.
	Completes string `json:"completes,omitempty"`
	// Edits is the Key of the message that this is a new version of; its own Key
	// is that, a slash and more. It is answered only if that was the latest message.
	Edits string `json:"edits,omitempty"`
	// Merged means that several messages of a batch have become this one.
	Merged bool `json:"merged,omitempty"`
	// Steers lets the message join its sender's running turn, in place of a turn of its own.
	Steers bool `json:"steers,omitempty"`
	// Task is set on delegated work, and Report on the message that brings back its result.
	Task   *Task `json:"task,omitempty"`
	Report bool  `json:"report,omitempty"`
	// ReportOf is how the words of a Report's task began, and Result its answer if it finished.
	ReportOf string `json:"reportOf,omitempty"`
	Result   string `json:"result,omitempty"`
	// Delegator is the Key of the message whose turn began a Report's task.
	Delegator string `json:"delegator,omitempty"`
	// KeepAnswer lets a repeat of Key have the answer again.
	KeepAnswer bool `json:"keepAnswer,omitempty"`
	// Assistant, if set, beats the conversation's own choice for this turn.
	Assistant string `json:"assistant,omitempty"`
	// Overheard marks a group's message that does not address the bot, and may need no answer.
	Overheard bool `json:"overheard,omitempty"`
	// Backlog marks a message that waited at the platform while Parley was away.
	// The limits on how fast someone writes do not apply to it.
	Backlog bool `json:"-"`
	// Verbatim makes Text the answer, with no model call.
	Verbatim bool `json:"verbatim,omitempty"`
}

// logOf names the log that a caller's turn writes, which is also its queue.
func logOf(c toolcenter.Caller) string { return cmp.Or(c.Task, c.Conversation) }

// unasked reports whether something other than a person's own words starts the turn.
func (m Message) unasked() bool { return m.Caller.Scheduled || m.Task != nil || m.Report }

// gist is what tells a message from its sender's others. A hook's own words are always the same.
func (m Message) gist() string {
	if m.Caller.Outside != "" {
		return cmp.Or(m.Quote, m.Text)
	}
	return m.Text
}

// inChat reports whether the answer goes to a platform's chat.
func (m Message) inChat() bool { return m.Caller.Bot != "" && m.Task == nil }

func (m Message) header() sessions.Header {
	if m.Task != nil {
		return sessions.Header{Channel: taskChannel, ID: m.Task.ID, Owner: m.Caller.Person, Parent: m.Caller.Conversation}
	}
	h := sessions.Header{Channel: m.Caller.Channel, ID: m.SessionID, Owner: m.Caller.Person}
	if m.Caller.Group {
		h.Owner = ""
	}
	return h
}

// The kinds of attachment that get special handling. Others are saved as files.
const (
	Voice       = "voice"
	Unsupported = "unsupported"
	Quoted      = "quoted" // the message replied to, where the platform sends only its id
)

// An Attachment is something that came with a message.
type Attachment struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	Size int    `json:"size,omitempty"`
	// Ref is for the connector to fetch it by; Path is set instead if it is in
	// the workspace already.
	Ref  string `json:"ref,omitempty"`
	Path string `json:"path,omitempty"`
}

// Fetched is an attachment's content: Data, or a message that was referred to.
type Fetched struct {
	Data        []byte
	Quote       string
	Attachments []Attachment
}

// ErrTooBig is an attachment over the limit.
var ErrTooBig = errors.New("the attachment is too big")

// A Reply is something to say in a chat. It is stored in the outbox as JSON.
type Reply struct {
	// Key is unique to the reply, so that a platform can drop a repeat.
	Key      string `json:"key"`
	Text     string `json:"text,omitempty"`
	Topic    string `json:"topic,omitempty"`
	Group    bool   `json:"group,omitempty"`
	Language string `json:"language,omitempty"`
	// ReplyTo is the PlatformID of the message being answered.
	ReplyTo string `json:"replyTo,omitempty"`
	// Preview is what Chats.Watch showed, for the reply to replace.
	Preview string   `json:"preview,omitempty"`
	Buttons []Button `json:"buttons,omitempty"`
	// File is a path in Conversation's workspace.
	File         string `json:"file,omitempty"`
	Conversation string `json:"conversation,omitempty"`
}

// A Button runs a command, as the person who presses it, or opens a URL.
type Button struct {
	Label   string `json:"label"`
	Command string `json:"command,omitempty"`
	URL     string `json:"url,omitempty"`
}

// An EventKind says what happened in a turn.
type EventKind string

// The kinds of event.
const (
	EventText         EventKind = "text"          // Text is the whole answer so far; after a retry it may shrink
	EventToolStarted  EventKind = "tool_started"  // Tool, Input
	EventToolProgress EventKind = "tool_progress" // Tool, Text
	EventToolEnded    EventKind = "tool_ended"    // Tool, Failed
	EventQuestion     EventKind = "question"      // Question
	EventNotice       EventKind = "notice"        // Text is Parley's own remark
	EventFile         EventKind = "file"          // Text is a workspace path for the person
	EventDone         EventKind = "done"          // Text is the answer; Failed
)

// An Event is one step of a turn, for a connector to show.
type Event struct {
	Kind     EventKind       `json:"kind"`
	Text     string          `json:"text,omitempty"`
	Tool     string          `json:"tool,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`
	Failed   bool            `json:"failed,omitempty"`
	Question *Question       `json:"question,omitempty"`
}

// A Status says how a turn ended.
type Status string

// The ends of a turn.
const (
	Done    Status = "done"
	Stopped Status = "stopped"
	Failed  Status = "failed"
	// Interrupted turns go on after the restart.
	Interrupted Status = "interrupted"
)

// An Answer is the end of a turn. Text is fit to show whatever the status.
type Answer struct {
	Text      string `json:"text"`
	Status    Status `json:"status"`
	SessionID string `json:"sessionId"`
}

// A Refusal is an error in words meant for the sender. Trying the same thing
// again at once would not help.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refusal(c toolcenter.Caller, p words.Phrase, args ...any) error {
	return Refusal(config.Hint(c.Bot, p).In(c.Language, args...))
}

// ErrRepeat means that a message with the same key was accepted before.
var ErrRepeat = turns.ErrRepeat

// ErrBusy is why [Agent.Exclusive] refuses a conversation that has work.
var ErrBusy = turns.ErrBusy

// Explain words an error from [Ticket.Accepted] for the sender.
func Explain(err error, language string) string {
	var r Refusal
	if errors.As(err, &r) {
		return string(r)
	}
	return words.NotSaved.In(language, storageCause(err, language))
}

func storageCause(err error, language string) string {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || strings.Contains(err.Error(), "disk is full") {
		return words.DiskFull.In(language)
	}
	if errors.Is(err, workspace.ErrFull) {
		return words.WorkspaceFull.In(language)
	}
	return words.StorageFailed.In(language)
}

// reply starts a reply to the message.
func (m Message) reply(suffix, text string) Reply {
	return Reply{Key: m.Key + suffix, Text: text, Topic: m.Caller.Topic, Group: m.Caller.Group, Language: m.Caller.Language, ReplyTo: m.PlatformID}
}

// encode is json.Marshal for this package's plain structs, which cannot fail.
func encode[T Message | Reply | keptAnswer | []sessions.Entry](v T) []byte {
	data, _ := json.Marshal(v)
	return data
}
