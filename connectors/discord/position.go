package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// maxKnownChats bounds the position, and the calls that follow an absence. The longest quiet goes first.
const maxKnownChats = 500

// A position is how far the bot has read. It is stored as JSON, and is never ahead of the inbox.
type position struct {
	Session session `json:"session"`
	// Last holds the id of the last message of each known channel, thread and private chat.
	Last map[string]string `json:"last"`
	// Behind means that what was written before the session began is yet to be fetched.
	Behind bool `json:"behind,omitempty"`
}

func (r *receiver) positionKey() string { return "position/" + r.config.Name() }

func (r *receiver) load(ctx context.Context) error {
	stored, err := r.store.Setting(ctx, r.positionKey())
	_ = json.Unmarshal([]byte(stored), &r.position) // a new bot has none
	if r.Last == nil {
		r.Last = map[string]string{}
	}
	return err
}

// save outlasts ctx, so that a clean stop repeats nothing.
func (r *receiver) save(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return r.store.SetSetting(ctx, r.positionKey(), text.JSON(r.position))
}

// compareIDs orders ids by their age.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// idAt returns the least id that a message written at that time can have.
func idAt(t time.Time) string {
	const epoch = 1_420_070_400_000
	return strconv.FormatInt((t.UnixMilli()-epoch)<<22, 10)
}

func (p *position) advance(channel, message string) {
	if channel == "" || compareIDs(message, p.Last[channel]) <= 0 {
		return
	}
	p.Last[channel] = message
	if len(p.Last) > maxKnownChats {
		delete(p.Last, p.quietestFirst()[0])
	}
}

func (p *position) quietestFirst() []string {
	return slices.SortedFunc(maps.Keys(p.Last), func(a, b string) int { return compareIDs(p.Last[a], p.Last[b]) })
}

// begin notes a new session. The channels in the config are known from now on, even if nobody writes.
func (r *receiver) begin(ctx context.Context, f frame) error {
	type ready struct {
		Session string `json:"session_id"`
		URL     string `json:"resume_gateway_url"`
	}
	given := eventOf[ready](r, f)
	r.Session.ID = given.Session
	r.Session.URL = cmp.Or(given.URL, r.Session.URL)
	r.Session.Seq = f.Seq
	r.Behind = true
	r.arrears = arrears{}
	if !r.readsContent.Load() {
		r.bot.Logger().Warn("the Message Content intent is off, so in channels the bot reads only what mentions it by name")
	}
	for _, listed := range r.config.ChatIDs {
		if r.Last[listed] == "" {
			r.advance(listed, idAt(time.Now()))
		}
	}
	return r.save(ctx)
}
