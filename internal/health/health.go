// Package health describes work that is not getting done, in one form for the status, the doctor, the
// console and the metrics. It does no I/O.
package health

import (
	"fmt"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

// The parts that can be in trouble.
const (
	Outbox   = "outbox"
	Model    = "model"
	Database = "database"
)

// Causes. A model's denial has the provider's reason instead, if it gave one.
const (
	Unavailable = "unavailable"
	Refused     = "refused"
	Denied      = "denied"
	RateLimited = "rate limited"
	Off         = "off"
	Slow        = "slow"
)

// A Trouble is one part's failure to do its work.
type Trouble struct {
	Part string `json:"part"`
	// Name is the bot's, the model's or the file's.
	Name string `json:"name"`
	// Count is of the replies that wait, or of the calls that failed in a row.
	Count      int       `json:"count,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	AgeSeconds int       `json:"ageSeconds"`
	// Cause is one of a few fixed words, and Summary a sentence that says it all.
	Cause   string `json:"cause,omitempty"`
	Summary string `json:"summary"`
	Fix     string `json:"fix"`
}

func age(since time.Time) time.Duration { return max(time.Since(since), 0).Round(time.Second) }

// StuckReplies describes a bot's backlog.
func StuckReplies(b store.Backlog) Trouble {
	waited := age(b.Oldest.Time)
	fix := "They are sent by themselves once the cause is gone; check the platform, the network and the bot's credentials."
	if b.Kind == Off {
		fix = "They are sent once the bot runs again, or dropped after 30 days."
	}
	return Trouble{Part: Outbox, Name: b.Bot, Count: b.Replies, Since: b.Oldest.Time, AgeSeconds: int(waited.Seconds()), Cause: b.Kind, Fix: fix,
		Summary: fmt.Sprintf("the outbox of %s holds %s for %s, the oldest for %s: %s",
			b.Bot, text.Count(b.Replies, "undelivered message"), text.Count(b.Chats, "chat"), waited, b.Detail)}
}

// FailingModel describes a model whose last call failed.
func FailingModel(name string, f store.Failure) Trouble {
	failing := age(f.First)
	return Trouble{Part: Model, Name: name, Count: f.Attempts, Since: f.First, AgeSeconds: int(failing.Seconds()), Cause: f.Kind,
		Summary: fmt.Sprintf("the model %s has been failing for %s (%s in a row, the last %s ago): %s",
			name, failing, text.Count(f.Attempts, "call"), age(f.Last), f.Detail),
		Fix: "Check the provider, and the model's entry in agent.json. This clears with the next call that works."}
}
