package config

import (
	"cmp"
	"encoding/base64"
	"strings"
)

// Discord is one Discord bot.
type Discord struct {
	Chat
	BotToken string `json:"botToken"`
	// APIURL has no version. The gateway's address is asked of it.
	APIURL string `json:"apiUrl"`
}

// DiscordPlatform is Discord's row of [Platforms]. The ids of its users and channels look alike.
var DiscordPlatform = Platform{
	Name:              "discord",
	Title:             "Discord",
	Renders:           "Bold, italics, headings, lists, links, quotes and code render; a table too wide for a phone becomes a paragraph for each row.",
	SharedUsers:       true,
	PrivateChatPrefix: "dm",
	UserID:            positiveID,
	ChatID:            positiveID,
	TopicID:           positiveID,
	secretVariables:   []string{"DISCORD_BOT_TOKEN"},
	section:           func(c *Connectors) section { return sectionOf(&c.Discord) },
}

// Name identifies the bot; it outlasts a change of token, which starts with the bot's id in base64.
func (d Discord) Name() string {
	start, _, _ := strings.Cut(d.BotToken, ".")
	id, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(start, "="))
	if err != nil || !positiveID.Match(id) {
		return "discord:0"
	}
	return "discord:" + string(id)
}

func (d Discord) credentials() string { return d.BotToken }

func (d *Discord) setDefaults(env Env) {
	d.Chat = defaultChat
	d.BotToken = env.get("DISCORD_BOT_TOKEN")
	d.APIURL = cmp.Or(env.get("DISCORD_API_URL"), "https://discord.com/api")
}

func (d *Discord) check(unset []string) (string, error) {
	d.BotToken = strings.TrimPrefix(strings.TrimSpace(d.BotToken), "Bot ")
	if d.BotToken == "" {
		d.Problem = `"botToken" is empty` + notSet(unset) + "; get one from the Bot page of your app at https://discord.com/developers/applications"
	}
	d.APIURL = strings.TrimSuffix(strings.TrimRight(d.APIURL, "/"), "/v10")
	if err := checkURL("apiUrl", d.APIURL); err != nil {
		return "apiUrl", err
	}
	return d.checkIDs(positiveID, positiveID, "Discord ids are numbers; turn on Developer Mode, and right-click a person or a channel to copy one")
}
