package slack

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slack-go/slack"
)

const profileLasts = time.Hour

type profile struct {
	name, language string
	read           time.Time
}

// profileOf returns what is known of a user. If Slack does not say, their name is their id.
func (p *Platform) profileOf(ctx context.Context, user string) profile {
	known, _ := p.profiles.Get(user)
	if time.Since(known.read) < profileLasts {
		return known
	}
	known.name = cmp.Or(known.name, user)
	info, err := p.api.GetUserInfoContext(ctx, user)
	if err == nil {
		known.name = cmp.Or(info.Profile.DisplayName, info.RealName, info.Name, user)
		known.language = info.Locale
	}
	if err == nil || says(err, "missing_scope", "user_not_found") {
		known.read = time.Now()
		p.profiles.Add(user, known)
	}
	return known
}

// InChat implements [connectors.Roster].
func (p *Platform) InChat(ctx context.Context, chat, user string) (bool, error) {
	page := &slack.GetUsersInConversationParameters{ChannelID: chat, Limit: 1000}
	for {
		members, next, err := p.api.GetUsersInConversationContext(ctx, page)
		if found := slices.Contains(members, user); found || next == "" || err != nil {
			return found, classify(err)
		}
		page.Cursor = next
	}
}
