package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
)

const (
	recallEvent = "im.message.recalled_v1"
	// scopeAllMessages is a sensitive scope. Without it Feishu neither delivers nor lists a group's own talk.
	scopeAllMessages = "im:message.group_msg"
	// scopesLast is how long the answer about that scope is taken to hold, since asking costs a call.
	scopesLast = 6 * time.Hour
	// maxNamePages bounds the search for a name among a group's members.
	maxNamePages = 5
)

type scopeAnswer struct {
	lacking bool
	asked   time.Time
}

func hearsAll(granted []string) bool {
	return slices.Contains(granted, scopeAllMessages) || slices.Contains(granted, scopeAllMessages+":readonly")
}

// Withholds says how to get a group's messages, if the app lacks the scope for them.
func (p *Platform) Withholds(ctx context.Context, _ string) (cure string) {
	known := p.allMessages.Load()
	if known == nil || time.Since(known.asked) > scopesLast {
		granted, err := p.api.Scopes(ctx, feishuapi.TenantScope)
		if err != nil && feishuapi.Code(err) == 0 { // it may work next time
			return ""
		}
		known = &scopeAnswer{lacking: err == nil && !hearsAll(granted), asked: time.Now()}
		p.allMessages.Store(known)
	}
	if !known.lacking {
		return ""
	}
	return "give the app the scope " + scopeAllMessages
}

// onRecall is onMessage for the news that a message was taken back.
func (p *Platform) onRecall(ctx context.Context, bot *connectors.Bot, body []byte, inLine func()) error {
	var e struct {
		Event struct {
			ID   string `json:"message_id"`
			Chat string `json:"chat_id"`
			At   string `json:"recall_time"`
		}
	}
	_ = json.Unmarshal(body, &e) // one that cannot be read names no message
	turn := p.order.join(e.Event.Chat, e.Event.At)
	inLine()
	var wait func() error
	turn(func() { wait = bot.Recalled(ctx, e.Event.Chat, e.Event.ID) })
	return wait()
}

// SpeakerName looks someone up among a group's members, and then on their message, which
// serves for those who have left. Failing both, they are "user" and the end of their id.
func (p *Platform) SpeakerName(ctx context.Context, chat, openID, messageID string) string {
	if name, ok := p.names.Get(openID); ok {
		return name
	}
	name := p.memberName(ctx, chat, openID)
	settled := true
	if name == "" {
		items, err := p.getMessage(ctx, messageID, cardAsSent)
		settled = err == nil || feishuapi.Code(err) == feishuapi.CodeAppLacksScope
		if len(items) > 0 {
			name = items[0].Sender.Name
		}
	}
	name = cmp.Or(name, "user "+text.Tail(openID, 6))
	if settled {
		p.names.Add(openID, name)
	}
	return name
}

func (p *Platform) memberName(ctx context.Context, chat, openID string) string {
	token := ""
	for range maxNamePages {
		page, err := p.members(ctx, chat, token)
		for _, member := range page.Items {
			if member.Name != "" {
				p.names.Add(member.ID, member.Name)
			}
		}
		if name, found := p.names.Get(openID); found || err != nil || !page.More {
			return name
		}
		token = page.Next
	}
	return ""
}
