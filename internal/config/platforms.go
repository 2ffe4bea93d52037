package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/words"
)

// A Platform is what can be known of a chat platform without calling it.
// connectors/platforms adds the code that does, which the core must not import.
type Platform struct {
	// Name is the channel, the key in connectors.json, and the start of its bots' names and its identities.
	Name string
	// Title is the name that people and the model know it by.
	Title string
	// Renders tells the model, in one line, what shows in a chat there.
	Renders string
	// Aliases are what people may type for Name.
	Aliases []string
	// SharedUsers means that a user has the same id at every bot.
	SharedUsers bool
	// PrivateChatPrefix and a user's id address their private chat. It is empty where the id alone does.
	PrivateChatPrefix string
	// UserID matches the id of a user. BareUser, if set, matches what is taken for one when typed without Name.
	UserID, BareUser *regexp.Regexp
	// ChatID and TopicID match the ids of a chat and of a topic in one. MainTopic, if set, is the topic that stands for its group.
	ChatID, TopicID *regexp.Regexp
	MainTopic       string
	// PrivateChatsHaveIDs means that a private chat's messages come under an id other than its user's address.
	PrivateChatsHaveIDs bool
	// TopicsShare means that a group's topics have its notes and see its schedules, since each mention opens one.
	TopicsShare bool
	// CommandMark, if set, starts a command where the platform keeps the slash for itself.
	CommandMark string
	// ToolPrefix, if set, starts the names of the tools that exist only once there is a bot.
	ToolPrefix string

	// secretVariables are those that its section reads without being told to.
	secretVariables []string
	section         func(*Connectors) section
}

var positiveID = regexp.MustCompile(`^[1-9][0-9]*$`)

// Platforms lists the chat platforms, in the order in which they are shown.
var Platforms = []Platform{TelegramPlatform, FeishuPlatform, SlackPlatform, DiscordPlatform}

// PlatformOf returns the row for a channel, a bot's name or an identity.
// The row is empty for any other channel, such as the console.
func PlatformOf(name string) Platform {
	channel, _, _ := strings.Cut(name, ":")
	for i := range Platforms {
		if Platforms[i].Name == channel {
			return Platforms[i]
		}
	}
	return Platform{}
}

// Home returns the conversation that holds the notes and schedules of one in a group.
func (p Platform) Home(conversation, topic string) string {
	if !p.TopicsShare || topic == "" {
		return conversation
	}
	return strings.TrimSuffix(conversation, "."+topic)
}

// Command returns a command as people type it there.
func (p Platform) Command(name string) string { return cmp.Or(p.CommandMark, "/") + name }

// Bots returns the platform's bots that are switched on.
func (p Platform) Bots(c Connectors) []Bot { return p.section(&c).bots() }

// A Bot is one entry of a platform's section, such as a [Telegram]. It embeds [Chat].
type Bot interface {
	// Name is the platform's name, a colon and an id.
	Name() string
	// Shared returns the settings that every platform has.
	Shared() Chat
	// Webhook is the port on which the platform calls the bot, if that is on.
	Webhook() Listener
	// credentials is empty if none were given.
	credentials() string
	// webAddress is where the platform sends people to reach the web port, if it does.
	webAddress() string
}

// A section is one platform's list in [Connectors].
type section interface {
	setDefaults(Env)
	dropThoseOff()
	bots() []Bot
}

type defaulted[B any] interface {
	*B
	setDefaults(Env)
}

type botList[B Bot, P defaulted[B]] struct{ list *[]B }

func sectionOf[B Bot, P defaulted[B]](list *[]B) section { return botList[B, P]{list} }

// setDefaults leaves one bot, which the environment alone can switch on.
func (l botList[B, P]) setDefaults(env Env) {
	var bot B
	P(&bot).setDefaults(env)
	*l.list = []B{bot}
}

func (l botList[B, P]) dropThoseOff() {
	*l.list = slices.DeleteFunc(*l.list, func(bot B) bool { return !bot.Shared().on(bot.credentials()) })
}

func (l botList[B, P]) bots() (bots []Bot) {
	for _, bot := range *l.list {
		bots = append(bots, bot)
	}
	return bots
}

var hintedCommand = regexp.MustCompile("(^|[\\s`：])/([a-z])")

// Hint returns a phrase with its commands as people type them to a bot.
func Hint(bot string, p words.Phrase) words.Phrase {
	mark := PlatformOf(bot).CommandMark
	if mark == "" {
		return p
	}
	marked := "${1}" + mark + "${2}"
	return words.Phrase{EN: hintedCommand.ReplaceAllString(p.EN, marked), ZH: hintedCommand.ReplaceAllString(p.ZH, marked)}
}
