package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A PromptRequest says whose first message to show the model's request for.
type PromptRequest struct {
	Assistant, Role, Channel, Text string
	Group                          bool
}

// showPrompt speaks as someone new, so that it shows nobody's notes.
func (t Terminal) showPrompt(ctx context.Context, in PromptRequest) (string, error) {
	const someone = "someone"
	c := toolcenter.Caller{Person: someone, Name: "Someone", Role: toolcenter.Role(strings.ToLower(in.Role)), Assistant: in.Assistant, Group: in.Group}
	if !slices.Contains([]toolcenter.Role{toolcenter.Owner, toolcenter.Member, toolcenter.Guest}, c.Role) {
		return "", fmt.Errorf("there is no role %q; use owner, member or guest", in.Role)
	}
	channel, err := config.ChannelNamed(in.Channel)
	if err != nil {
		return "", err
	}
	c.Channel, c.Present = channel.Name, channel.Present
	c.Identity = c.Channel + ":" + someone
	c.Conversation = sessions.EscapedName(c.Channel, someone, someone)
	if config.PlatformOf(c.Channel).Name != "" {
		c.Bot = t.firstBot(c.Channel)
	} else if in.Group {
		return "", fmt.Errorf("%s has no groups; choose a chat platform with --channel", c.Channel)
	}
	return t.Agent.Prompt(ctx, c, in.Text)
}

// firstBot names a bot of the platform, since some tools come with one.
func (t Terminal) firstBot(platform string) string {
	for name := range t.Config.Load().Connectors.Bots {
		if config.PlatformOf(name).Name == platform {
			return name
		}
	}
	return platform + ":"
}
