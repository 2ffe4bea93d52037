package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
)

// Telegram is one Telegram bot.
type Telegram struct {
	Chat
	BotToken string `json:"botToken"`
	APIURL   string `json:"apiUrl"`
	// FilesDir is where a self-hosted server's --dir is on this machine.
	FilesDir string `json:"filesDir"`
	// Drafts is false to stream by edits in private chats too.
	Drafts bool `json:"drafts"`
}

// TelegramPlatform is a row of [Platforms].
var TelegramPlatform = Platform{
	Name:            "telegram",
	Title:           "Telegram",
	Renders:         "Bold, italics, links, quotes and code render; a table too wide for a phone becomes a paragraph for each row.",
	SharedUsers:     true,
	UserID:          positiveID,
	BareUser:        telegramID,
	ChatID:          regexp.MustCompile(`^-[1-9][0-9]*$`),
	TopicID:         regexp.MustCompile(`^(dm)?[1-9][0-9]*$`),
	MainTopic:       "1",
	secretVariables: []string{"TELEGRAM_BOT_TOKEN"},
	section:         func(c *Connectors) section { return sectionOf(&c.Telegram) },
}

var telegramID = regexp.MustCompile(`^-?[0-9]+$`)

// Name identifies the bot; it outlasts a change of token.
func (t Telegram) Name() string {
	id, _, _ := strings.Cut(t.BotToken, ":")
	if !telegramID.MatchString(id) {
		id = "0"
	}
	return "telegram:" + id
}

func (t Telegram) credentials() string { return t.BotToken }

func (t *Telegram) setDefaults(env Env) {
	t.Chat = defaultChat
	t.Drafts = true
	t.BotToken = env.get("TELEGRAM_BOT_TOKEN")
	t.APIURL = cmp.Or(env.get("TELEGRAM_API_URL"), "https://api.telegram.org")
}

func (t *Telegram) check(unset []string) (string, error) {
	if t.BotToken == "" {
		t.Problem = `"botToken" is empty` + notSet(unset) + "; get one from @BotFather"
	}
	t.APIURL = strings.TrimRight(t.APIURL, "/")
	if err := checkURL("apiUrl", t.APIURL); err != nil {
		return "apiUrl", err
	}
	if t.FilesDir != "" && !filepath.IsAbs(t.FilesDir) {
		return "filesDir", errors.New(`"filesDir" must be an absolute path, such as /var/lib/telegram-bot-api`)
	}
	return t.checkIDs(telegramID, telegramID, "Telegram ids are numbers, and the bot tells a stranger theirs")
}
