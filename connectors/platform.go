// Package connectors runs the connectors that connectors.json asks for, and
// holds what all chat platforms share: admission, pacing, previews and delivery.
// It uses the agent and the store, and reaches a service only through a [Platform].
package connectors

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/words"
)

// A Platform is one bot on a chat service. Its methods may be called
// concurrently, but the hub makes only one call at a time for any one chat.
// Errors must not hold the bot's credentials.
type Platform interface {
	// Receive passes what people send to the bot until ctx ends or it cannot
	// go on. It acknowledges a message only once [Bot.Accept] has. It calls
	// health with nil whenever inbound traffic is seen to work, and with the
	// cause while it mends a fault itself. It may be called again after it returns.
	Receive(ctx context.Context, bot *Bot, health func(error)) error

	// Split renders Markdown as messages that the platform takes. The same
	// input must always give the same parts.
	Split(markdown string) []Part
	// Send delivers one message, in place of p.Preview if that is set. With
	// nothing to say it only removes the preview.
	Send(ctx context.Context, p Post) error
	// Preview shows an unfinished answer. It returns what the next call, and
	// in the end Send, gets as p.Preview.
	Preview(ctx context.Context, p Post) (preview string, err error)
	// Signal shows that an answer to p.ReplyTo is on its way. undo, if not
	// nil, takes the sign away.
	Signal(ctx context.Context, p Post) (undo func(context.Context) error, err error)
	// Fetch downloads an attachment, or returns [agent.ErrTooBig].
	Fetch(ctx context.Context, a agent.Attachment, limit int) (agent.Fetched, error)

	Limits() Limits
}

// A Tidier is a [Platform] that can clear away what a turn no longer needs.
type Tidier interface {
	// RemoveButtons leaves the message whose handle is p.Preview with the text of p alone.
	RemoveButtons(ctx context.Context, p Post) error
	// RemoveSignal takes away any sign that an earlier run put on p.ReplyTo.
	RemoveSignal(ctx context.Context, p Post) error
}

// Limits say how fast a platform may be called.
type Limits struct {
	// Private, Group and Overall are the lasting intervals between messages in
	// one chat and in all together.
	Private, Group, Overall time.Duration
	// Preview is the interval between previews. MaxPreviews, if set, caps them
	// for one answer, and the interval grows to spread them out.
	Preview     time.Duration
	MaxPreviews int
	// Signal is how often the sign of life needs renewing, if it does.
	Signal time.Duration
}

// A Part is one message's worth of text.
type Part struct {
	// Rich is in the platform's markup. It is empty if Plain says it all.
	Rich, Plain string
}

// A Post is one thing to send.
type Post struct {
	Chat, Topic string
	Group       bool
	ReplyTo     string
	// Key is the same each time this post is tried, even after a restart.
	Key     string
	Preview string
	// Keep, if set, stores a handle for the post's message, by which a later run
	// can still change it. A platform calls it as early as it has one.
	Keep func(handle string)
	Part
	Buttons []agent.Button
	// FileName and File are set instead of Part.
	FileName string
	File     []byte
}

// A Fault says what to do about a [SendError].
type Fault int

// The kinds of fault.
const (
	Temporary Fault = iota // try again later
	Rejected               // this content is refused; plain text might not be
	Permanent              // the chat cannot be written to
)

// A SendError is a failed call. Any other error counts as temporary.
type SendError struct {
	Fault Fault
	// RetryAfter, if set, closes the chat to all calls for that long.
	RetryAfter time.Duration
	Err        error
	// Reason, if set, tells a person more than Fault does.
	Reason words.Phrase
}

// IsFinal reports whether a call failed in a way that trying it again would not mend.
func IsFinal(err error) bool {
	failure, classified := errors.AsType[*SendError](err)
	return classified && failure.Fault != Temporary
}

// In words the failure for a person.
func (e *SendError) In(language string) string {
	if own, ok := errors.AsType[words.Failure](e.Err); ok {
		return own.In(language)
	}
	reason := words.PlatformAway
	switch {
	case e.RetryAfter > 0:
		reason = words.PlatformBusy
	case e.Fault == Rejected:
		reason = words.PlatformRefused
	case e.Fault == Permanent:
		reason = words.PlatformClosed
	}
	return cmp.Or(e.Reason, reason).In(language, e.Error())
}

func (e *SendError) Error() string { return e.Err.Error() }

func (e *SendError) Unwrap() error { return e.Err }

// Incoming is a message, or a press of a button, in the platform's own ids.
type Incoming struct {
	ID, Chat, Topic      string
	User, Name, Language string
	Group, InTenant      bool
	// Addressed means that the message mentions the bot, replies to it or is a
	// command meant for it.
	Addressed   bool
	Text, Quote string
	Attachments []agent.Attachment
	// QuotedFiles is how many of the last Attachments belong to the message replied to.
	QuotedFiles int
	// Written is when it was sent, if the platform says.
	Written time.Time
	// Backlog means that it was written while the bot was not receiving.
	Backlog bool
	// Batch is shared by the messages of one album or long paste.
	Batch string
	// Completes is the ID of the message just before, if the two were sent as one.
	Completes string
	// Edit is set for a new version of the message ID, and tells its versions apart.
	Edit string
	// Thread is set where answers go in threads. It is Topic, or else the topic that an answer
	// would open under this message, which is its ID. Once the bot has answered in a thread, it follows it.
	Thread string
	// Aside means that the message mentions someone else, so that following its thread is no reason to answer.
	Aside bool
}
