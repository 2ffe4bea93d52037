package platforms

import (
	"context"
	"strings"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/slack"
	"github.com/parley/parley/internal/config"
)

var slackSetup = Setup{
	Menu:     "Slack",
	Intro:    "At https://api.slack.com/apps create an app from deploy/slack-manifest.yaml, install it, and make an app-level token with connections:write.",
	Checking: "Checking the tokens...",
	Fields: []Field{
		{Key: "botToken", Flag: "slack-bot-token", Help: "the Slack app's bot token, xoxb-…", Question: "Bot token, xoxb-… (not shown)", Secret: true, Leading: true},
		{Key: "appToken", Flag: "slack-app-token", Help: "the Slack app's app-level token, xapp-…", Question: "App-level token, xapp-… (not shown)", Secret: true, Leading: true},
		{Key: "apiUrl", Flag: "slack-api-url", Help: "another address for Slack's Web API", Optional: true},
		{Key: "proxy", Flag: "slack-proxy", Help: "a proxy for Slack", Optional: true},
	},
	Empty: "the bot token and the app-level token are empty",
	Noun:  "app",
	Claim: func(name, code string) string {
		return "To become its owner, send " + name + " this code in a direct message: " + code
	},
}

func openSlack(Options) driver {
	return driver{connect: func(bot config.Bot) connectors.Platform { return newSlack(bot) }, check: checkSlack}
}

func newSlack(bot config.Bot) *slack.Platform {
	s := bot.(config.Slack)
	return slack.New(slack.Options{BotToken: s.BotToken, AppToken: s.AppToken, APIURL: s.APIURL, Proxy: s.Proxy})
}

func checkSlack(ctx context.Context, bot config.Bot) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	found, err := newSlack(bot).Check(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Name: "@" + found.Username}
	if len(found.MissingScopes) > 0 {
		report.Findings = append(report.Findings, Finding{Fatal: found.Mute, Detail: "the app lacks the scopes " + strings.Join(found.MissingScopes, ", "),
			Fix: "Paste deploy/slack-manifest.yaml into the app's App Manifest page, and reinstall the app."})
	}
	return report, nil
}
