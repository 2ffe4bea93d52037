package slack

import (
	"context"
	"slices"
	"strings"
)

// scopes are those of deploy/slack-manifest.yaml.
const scopes = `channels:history channels:read chat:write commands files:read files:write groups:history groups:read
	im:history im:write mpim:history mpim:read reactions:write users:read`

// A Report is what Slack says about an app's set-up.
type Report struct {
	Username      string
	MissingScopes []string
	// Mute means that the bot may not write at all.
	Mute bool
}

// Check proves both tokens. It opens no socket, which would take a share of the events.
func (p *Platform) Check(ctx context.Context) (Report, error) {
	defer p.transport.CloseIdleConnections()
	me, err := p.api.AuthTestContext(ctx)
	if err != nil {
		return Report{}, diagnose(err, botTokenCure)
	}
	if _, _, err := p.api.StartSocketModeContext(ctx); err != nil {
		return Report{}, diagnose(err, appTokenCure)
	}
	report := Report{Username: me.User}
	granted := strings.Fields(strings.ReplaceAll(me.Header.Get("X-OAuth-Scopes"), ",", " "))
	if len(granted) > 0 { // a proxy may drop the header
		report.MissingScopes = slices.DeleteFunc(strings.Fields(scopes), func(scope string) bool { return slices.Contains(granted, scope) })
	}
	report.Mute = slices.Contains(report.MissingScopes, "chat:write")
	return report, nil
}
