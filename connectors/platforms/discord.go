package platforms

import (
	"context"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/discord"
	"github.com/parley/parley/internal/config"
)

var discordSetup = Setup{
	Menu:     "Discord",
	Intro:    "Make an app at https://discord.com/developers/applications. On its Bot page, turn on Message Content Intent, press Reset Token, and paste the token.",
	Checking: "Checking the token...",
	Fields: []Field{
		{Key: "botToken", Flag: "discord-token", Help: "the token from the Bot page of a Discord app", Question: "Bot token (not shown)", Secret: true, Leading: true},
		{Key: "apiUrl", Flag: "discord-api-url", Help: "another address for Discord's API", Optional: true},
		{Key: "proxy", Flag: "discord-proxy", Help: "a proxy for Discord", Optional: true},
	},
	Empty: "the bot token is empty",
	Noun:  "bot",
	Claim: func(name, code string) string {
		return "Add " + name + " to a server (`parley doctor` prints the link), then send it this in a direct message to become its owner: " + code
	},
}

func openDiscord(o Options) driver {
	return driver{check: checkDiscord, connect: func(bot config.Bot) connectors.Platform {
		return discord.New(discord.Options{Config: bot.(config.Discord), Store: o.Store})
	}}
}

func checkDiscord(ctx context.Context, bot config.Bot) (Report, error) {
	found, err := discord.New(discord.Options{Config: bot.(config.Discord)}).Check(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Name: "@" + found.Username}
	if !found.InAServer {
		report.Findings = append(report.Findings, Finding{Detail: "the bot is in no server, so nobody can write to it", Fix: "Add it to one: " + found.Invite})
	}
	if found.HasEndpoint {
		report.Findings = append(report.Findings, Finding{Detail: "the app has an Interactions Endpoint URL, which takes its button presses and slash commands",
			Fix: "Clear it on the app's General Information page, or make an app for Parley alone."})
	}
	if !found.ReadsContent {
		report.Findings = append(report.Findings, Finding{
			Detail: "the Message Content intent is off, so in channels the bot reads only what mentions it by name, and not the discussion before",
			Fix:    "Turn it on at https://discord.com/developers/applications, on the app's Bot page, and restart Parley."})
	}
	return report, nil
}
