package platforms

import (
	"context"
	"strings"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/telegram"
	"github.com/parley/parley/internal/config"
)

var telegramSetup = Setup{
	Menu:     "Telegram",
	Intro:    "Send /newbot to https://t.me/BotFather, and paste the token that it gives you.",
	Checking: "Checking the token...",
	Fields: []Field{
		{Key: "botToken", Flag: "telegram-token", Help: "the bot token from @BotFather", Question: "Bot token (not shown)", Secret: true, Leading: true},
		{Key: "apiUrl", Flag: "telegram-api-url", Help: "a Bot API server of your own", Optional: true},
		{Key: "proxy", Flag: "telegram-proxy", Help: "a proxy for Telegram", Optional: true},
	},
	Empty: "the bot token is empty",
	Noun:  "bot",
	Claim: func(name, code string) string {
		return "Open this link and press Start to become its owner: https://t.me/" + strings.TrimPrefix(name, "@") + "?start=" + code
	},
}

func openTelegram(Options) driver {
	return driver{connect: func(bot config.Bot) connectors.Platform { return newTelegram(bot) }, check: checkTelegram}
}

func newTelegram(bot config.Bot) *telegram.Platform {
	t := bot.(config.Telegram)
	return telegram.New(telegram.Options{Token: t.BotToken, APIURL: t.APIURL, Proxy: t.Proxy, FilesDir: t.FilesDir, NoDrafts: !t.Drafts})
}

func checkTelegram(ctx context.Context, bot config.Bot) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	found, err := newTelegram(bot).Check(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Name: "@" + found.Username}
	if found.HasWebhook {
		report.Findings = append(report.Findings, Finding{Fatal: true, Detail: "the bot has a webhook, which takes its messages",
			Fix: "Remove it with the Bot API's deleteWebhook, or make a bot for Parley alone."})
	}
	if !found.ReadsGroups {
		report.Findings = append(report.Findings, Finding{Detail: "privacy mode is on, so a plain @mention in a group does not arrive, nor does the discussion before it",
			Fix: "For groups, make the bot an admin; or send /setprivacy to @BotFather, choose Disable, and remove and re-add the bot."})
	}
	return report, nil
}
