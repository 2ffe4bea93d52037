package config

import (
	"fmt"
	"slices"
	"strings"
)

// A Channel is somewhere that a conversation can be.
type Channel struct {
	Name string
	// About tells the model where it is, and what renders there.
	About string
	// Present means that someone there can answer a question.
	Present bool
}

var channels = append(platformChannels(),
	Channel{"web", "You are in Parley's web console, where Markdown renders.", true},
	Channel{"cli", "You are in a terminal, where Markdown shows as it is typed.", true},
	Channel{"mcp-ask", "A program is asking you over MCP, and gets your answer as it is typed.", false})

func platformChannels() (channels []Channel) {
	for _, p := range Platforms {
		channels = append(channels, Channel{p.Name, "You are in a " + p.Title + " chat. " + p.Renders, true})
	}
	return channels
}

// ChannelNamed finds a channel by its name, or by what people may type for that.
func ChannelNamed(name string) (Channel, error) {
	for _, c := range channels {
		if strings.EqualFold(c.Name, name) || slices.Contains(PlatformOf(c.Name).Aliases, strings.ToLower(name)) {
			return c, nil
		}
	}
	return Channel{}, fmt.Errorf("there is no channel %q; use one of %s", name, strings.Join(ChannelNames(), ", "))
}

// ChannelNames lists the channels.
func ChannelNames() (names []string) {
	for _, c := range channels {
		names = append(names, c.Name)
	}
	return names
}
