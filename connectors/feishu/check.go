package feishu

import (
	"context"
	"slices"

	"github.com/parley/parley/internal/transport/feishuapi"
)

// Scopes are those the connector uses, as the app itself.
var Scopes = []string{"im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly", "im:message:send_as_bot", "im:message:readonly",
	"im:message:update", "im:message:recall", "im:resource", "im:message.reactions:write_only", "cardkit:card:write", "im:chat.members:read", scopeChatMode}

// A Report is what Feishu says about an app's set-up.
type Report struct {
	Name string
	// MissingScopes are those of [Scopes] that the app needs, and lacks as tenant scopes.
	// They are unknown if ScopesErr is set.
	MissingScopes []string
	ScopesErr     error
	// MentionsOnly means that the app lacks the scope for the rest of a group's messages.
	MentionsOnly bool
}

// Check asks Feishu about the app, without taking any of its events.
func (p *Platform) Check(ctx context.Context) (Report, error) {
	defer p.api.HTTP.CloseIdleConnections()
	info, err := p.botInfo(ctx)
	if err == nil && p.config.Mode != "webhook" {
		_, err = p.askEndpoint(ctx)
		err = diagnose(err)
	}
	if err != nil {
		return Report{}, err
	}
	report := Report{Name: info.Name}
	granted, err := p.api.Scopes(ctx, feishuapi.TenantScope)
	if err != nil {
		report.ScopesErr = err
		return report, nil
	}
	report.MentionsOnly = !hearsAll(granted)
	for _, scope := range Scopes {
		if !slices.Contains(granted, scope) && scope != scopeChatMode {
			report.MissingScopes = append(report.MissingScopes, scope)
		}
	}
	return report, nil
}
