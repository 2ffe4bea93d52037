// Package sessions keeps conversations as append-only JSONL logs, and defines
// the message types the rest of Parley shares. It touches only its [Backend],
// which by default is a folder.
package sessions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
)

// Version is the newest log format this package reads and the one it writes.
const Version = 1

// Entry types, which double as message roles (a meta line's role is System).
const (
	User      = "user"
	Assistant = "assistant"
	System    = "system"
	Meta      = "meta"
)

// Subtypes of system and meta lines.
const (
	SubtypeHeader      = "header"           // the first line
	SubtypeState       = "state"            // the conversation's settings changed
	SubtypeToolStarted = "tool_started"     // CallID is about to run
	SubtypeBoundary    = "compact_boundary" // the active window starts here
	SubtypeNotice      = "notice"           // Parley's own words ended the turn
	SubtypeRejected    = "rejected"         // a notice; later prompts leave the turn out
	SubtypeSent        = "file_sent"        // the content is the path of a file given to a caller who has no chat
	SubtypeOutside     = "outside"          // on a user line: a hook or a script wrote it, and no person
)

// Subtypes of user lines. A person's own message has none.
const (
	SubtypeJoined  = "joined"  // it came while its turn was running
	SubtypeMerged  = "merged"  // it was sent in several parts
	SubtypeEdit    = "edit"    // it is the new version of an earlier message
	SubtypeUnasked = "unasked" // a job or a task wrote it
)

// An Entry is one line of a log.
type Entry struct {
	Type       string    `json:"type"`
	Subtype    string    `json:"subtype,omitempty"`
	Message    Message   `json:"message"`
	UUID       string    `json:"uuid"`
	ParentUUID *string   `json:"parentUuid"`
	SessionID  string    `json:"sessionId"`
	Timestamp  time.Time `json:"timestamp"`

	// Inbox names the inbound message whose turn wrote the line.
	Inbox string `json:"inbox,omitempty"`
	// Speaker is the display name of whoever wrote a user line.
	Speaker string `json:"speaker,omitempty"`
	// Identity is their account. Only a group's lines have it.
	Identity string `json:"identity,omitempty"`
	// Source names the inbound message that a user line holds, if that is not Inbox.
	Source string `json:"source,omitempty"`
	// Undoes names a turn, by its Inbox, whose lines no longer count.
	Undoes string `json:"undoes,omitempty"`
	// Context goes to the model ahead of a user line's content: the clock,
	// the speaker, recalled notes.
	Context string `json:"context,omitempty"`
	// PrivateTo is the one person in whose turns the model may see the line.
	PrivateTo string `json:"privateTo,omitempty"`
	CallID    string `json:"callId,omitempty"`

	// Model wrote an assistant line, from a prompt whose fixed part hashed to
	// Prefix. Usage holds only while that hash does, and so does some models' reasoning.
	Model  string `json:"model,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Usage  Usage  `json:"usage,omitzero"`

	Header           *Header     `json:"header,omitempty"`
	State            *State      `json:"state,omitempty"`
	Compaction       *Compaction `json:"compactMetadata,omitempty"`
	IsCompactSummary bool        `json:"isCompactSummary,omitempty"`
}

// A Header says what a log is and whose.
type Header struct {
	Version int    `json:"version"`
	Channel string `json:"channel"`
	// ID is the session's true id; the file name may be an escaped form.
	ID string `json:"id"`
	// Owner is a person. Groups and logs without a header have none.
	Owner string `json:"owner,omitempty"`
	// Parent names the log of the conversation that delegated this one.
	Parent string `json:"parent,omitempty"`
}

// State is what a conversation has chosen. The newest copy in the log holds.
type State struct {
	Assistant string `json:"assistant,omitempty"`
	Model     string `json:"model,omitempty"`
	// Loaded lists the tools brought in on demand, oldest first.
	Loaded []string `json:"loaded,omitempty"`
	// BlankBefore is the line before which tool results and images are left
	// out of the prompt.
	BlankBefore string `json:"blankBefore,omitempty"`
}

// Compaction describes a boundary line.
type Compaction struct {
	Trigger   string `json:"trigger"`
	PreTokens int    `json:"preTokens"`
	// FirstKept is the earliest line that stays in the window, if any does.
	FirstKept string `json:"firstKeptUuid,omitempty"`
	// Resumes is an earlier boundary. The window is again what it was before that line.
	Resumes string `json:"resumesUuid,omitempty"`
}

// Usage counts the tokens of one model call. Input includes Cached.
type Usage struct {
	Input  int `json:"input"`
	Output int `json:"output"`
	Cached int `json:"cached,omitempty"`
}

// A Message is what one party said.
type Message struct {
	Role    string  `json:"role"`
	Content Content `json:"content"`
}

// Block types.
const (
	BlockText       = "text"
	BlockImage      = "image"
	BlockDocument   = "document"
	BlockToolUse    = "tool_use"
	BlockToolResult = "tool_result"
	BlockReasoning  = "reasoning"
)

// A Block is one piece of a message. Type says which fields apply.
type Block struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`

	// An image or document is a file in the conversation's workspace; imported
	// logs may have a URL instead. Data is filled for a request, never stored.
	Path      string `json:"path,omitempty"`
	URL       string `json:"url,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
	Data      []byte `json:"-"`

	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`

	ToolUseID string  `json:"tool_use_id,omitempty"`
	Content   Content `json:"content,omitempty"`
	IsError   bool    `json:"is_error,omitempty"`

	// Opaque is reasoning, a signature or a label that its provider wants back unchanged.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Content is a list of blocks. Plain text is stored as a JSON string.
type Content []Block

// Text makes content of one text block.
func Text(s string) Content { return Content{{Type: BlockText, Text: s}} }

// Text joins the text blocks.
func (c Content) Text() string {
	if len(c) == 1 && c[0].Type == BlockText {
		return c[0].Text
	}
	var parts []string
	for _, b := range c {
		if b.Type == BlockText && b.Text != "" {
			parts = append(parts, b.Text)
		}
	}
	return strings.Join(parts, "\n")
}

// Of returns the blocks of one type.
func (c Content) Of(blockType string) Content {
	var blocks Content
	for _, b := range c {
		if b.Type == blockType {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// MarshalJSON implements [json.Marshaler].
func (c Content) MarshalJSON() ([]byte, error) {
	if len(c) == 0 || len(c) == 1 && c[0].Type == BlockText && len(c[0].Opaque) == 0 {
		return marshal(c.Text())
	}
	return marshal([]Block(c))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Content) UnmarshalJSON(data []byte) error { return c.decode(data, maxContentDepth) }

// maxContentDepth bounds content within content, since each level is read
// again by all those around it. A tool's result is two deep.
const maxContentDepth = 16

func (c *Content) decode(data []byte, depth int) error {
	if depth == 0 {
		return fmt.Errorf("content nests deeper than %d levels", maxContentDepth)
	}
	if data[0] == '"' {
		var s string
		err := json.Unmarshal(data, &s)
		*c = Text(s)
		return err
	}
	var blocks []struct {
		Block
		Content json.RawMessage `json:"content"`
	}
	err := json.Unmarshal(data, &blocks)
	*c = nil
	if blocks != nil {
		*c = make(Content, len(blocks))
	}
	for i, b := range blocks {
		(*c)[i] = b.Block
		if b.Content != nil && err == nil {
			err = (*c)[i].Content.decode(b.Content, depth-1)
		}
	}
	return err
}

// Spoken reports whether the line is part of the visible exchange: words of a
// person or of the assistant, rather than tool traffic or bookkeeping.
func (e Entry) Spoken() bool {
	return (e.Type == User || e.Type == Assistant) && !e.IsCompactSummary && e.PrivateTo == "" &&
		strings.TrimSpace(e.Message.Content.Text()) != ""
}

// UndoneBy reports whether the line is taken back with that turn. What says so
// of an earlier turn stays, and so do the conversation's settings.
func (e Entry) UndoneBy(turn string) bool {
	return turn != "" && e.Inbox == turn && e.Undoes == "" && e.State == nil
}

// plainEncoder leaves <, > and & alone, so that logs can be read and searched as text.
func plainEncoder(w io.Writer) *json.Encoder {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc
}

func marshal[T string | []Block](v T) ([]byte, error) {
	var buf bytes.Buffer
	err := plainEncoder(&buf).Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}
