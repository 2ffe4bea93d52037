package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// Slack is one Slack app, installed in one workspace.
type Slack struct {
	Chat
	BotToken string `json:"botToken"`
	AppToken string `json:"appToken"`
	APIURL   string `json:"apiUrl"`
}

// SlackPlatform is a row of [Platforms]. The connector gives a private chat its user's id.
var SlackPlatform = Platform{
	Name:            "slack",
	Title:           "Slack",
	Renders:         "Markdown renders, with lists, links, code and tables; images become links, and you cannot @mention anyone. People type a command with ! for /, as in !help.",
	SharedUsers:     true,
	UserID:          slackUser,
	ChatID:          slackChannel,
	TopicID:         regexp.MustCompile(`^[0-9]+\.[0-9]+$`),
	TopicsShare:     true,
	CommandMark:     "!",
	secretVariables: []string{"SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"},
	section:         func(c *Connectors) section { return sectionOf(&c.Slack) },
}

var (
	slackUser    = regexp.MustCompile(`^[UW][A-Z0-9]+$`)
	slackChannel = regexp.MustCompile(`^[CG][A-Z0-9]+$`)
)

// Name identifies the app by the id in its token, xapp-1-ID-…, and so outlasts a change of either token.
func (s Slack) Name() string {
	if fields := strings.Split(s.AppToken, "-"); len(fields) > 3 && strings.HasPrefix(fields[2], "A") {
		return "slack:" + fields[2]
	}
	sum := sha256.Sum256([]byte(s.AppToken))
	return "slack:" + hex.EncodeToString(sum[:4])
}

func (s Slack) credentials() string { return s.BotToken + s.AppToken }

func (s *Slack) setDefaults(env Env) {
	s.Chat = defaultChat
	s.BotToken = env.get("SLACK_BOT_TOKEN")
	s.AppToken = env.get("SLACK_APP_TOKEN")
	s.APIURL = cmp.Or(env.get("SLACK_API_URL"), "https://slack.com/api")
}

func (s *Slack) check(unset []string) (string, error) {
	switch {
	case s.BotToken == "":
		s.Problem = `"botToken" is empty` + notSet(unset) + "; copy the xoxb- token from the app's Install App page"
	case s.AppToken == "":
		s.Problem = `"appToken" is empty` + notSet(unset) + "; make an xapp- token with connections:write on the app's Basic Information page"
	case strings.HasPrefix(s.BotToken, "xapp-") || strings.HasPrefix(s.AppToken, "xoxb-"):
		s.Problem = `the tokens are mixed up; "botToken" starts with xoxb- and "appToken" with xapp-`
	}
	s.APIURL = strings.TrimRight(s.APIURL, "/")
	if err := checkURL("apiUrl", s.APIURL); err != nil {
		return "apiUrl", err
	}
	return s.checkIDs(slackUser, slackChannel, `a member's id starts with U or W (profile, "Copy member ID"), and a channel's with C or G (the foot of its details)`)
}
