package config

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

// FeishuCallbackPath is where the web port takes people back from consenting.
const FeishuCallbackPath = "/feishu/oauth/callback"

// Feishu is one Feishu or Lark app.
type Feishu struct {
	Chat
	AppID      string `json:"appId"`
	AppSecret  string `json:"appSecret"`
	Domain     string `json:"domain"`
	TenantRole string `json:"tenantRole" oneof:"member guest"`
	// MentionAll makes @all count as a mention of the bot.
	MentionAll bool `json:"mentionAll"`
	// MonthlyCallWarning is the number of API calls in a month at which owners are told.
	MonthlyCallWarning int `json:"monthlyCallWarning"`

	// RedirectURL, if set, makes people consent by redirect instead of by the device flow.
	RedirectURL string `json:"redirectUrl"`

	Mode              string `json:"mode" oneof:"websocket webhook"`
	Host              string `json:"host"`
	Port              int    `json:"port" max:"65535"`
	VerificationToken string `json:"verificationToken"`
	EncryptKey        string `json:"encryptKey"`
}

// FeishuPlatform is a row of [Platforms].
var FeishuPlatform = Platform{
	Name:                "feishu",
	Title:               "Feishu",
	Renders:             "Markdown renders in a card, with lists, links, code and up to three tables; images become links.",
	Aliases:             []string{"lark"},
	UserID:              regexp.MustCompile(`^ou_[\w-]+$`),
	BareUser:            regexp.MustCompile(`^ou_`),
	ChatID:              regexp.MustCompile(`^oc_[\w-]+$`),
	TopicID:             feishuID,
	PrivateChatsHaveIDs: true,
	ToolPrefix:          "feishu_",
	secretVariables:     []string{"FEISHU_APP_SECRET"},
	section:             func(c *Connectors) section { return sectionOf(&c.Feishu) },
}

var feishuID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Name identifies the app.
func (f Feishu) Name() string { return "feishu:" + f.AppID }

// BaseURL returns the address of a service: "open" or "accounts".
func (f Feishu) BaseURL(service string) string {
	switch strings.ToLower(strings.TrimPrefix(f.Domain, "https://")) {
	case "feishu", "open.feishu.cn":
		return "https://" + service + ".feishu.cn"
	case "lark", "open.larksuite.com":
		return "https://" + service + ".larksuite.com"
	}
	return f.Domain
}

// Webhook implements [Bot].
func (f Feishu) Webhook() Listener {
	return Listener{Enabled: f.Mode == "webhook", Host: f.Host, Port: f.Port}
}

func (f Feishu) credentials() string { return f.AppID + f.AppSecret }

func (f Feishu) webAddress() string { return f.RedirectURL }

func (f *Feishu) setDefaults(env Env) {
	f.Chat = defaultChat
	f.MonthlyCallWarning = 8000
	f.AppID, f.AppSecret = env.get("FEISHU_APP_ID"), env.get("FEISHU_APP_SECRET")
	f.Domain = cmp.Or(env.get("FEISHU_DOMAIN"), "feishu")
	f.Host = cmp.Or(env.get("PARLEY_HOST"), "127.0.0.1")
}

func (f *Feishu) check(unset []string) (string, error) {
	f.Chat.TenantRole = f.TenantRole
	f.Domain = strings.TrimRight(f.Domain, "/")
	switch {
	case f.AppID == "" || f.AppSecret == "":
		f.Problem = `both "appId" and "appSecret" are needed` + notSet(unset)
	case f.Mode == "webhook" && f.VerificationToken == "" && f.EncryptKey == "":
		f.Problem = `webhook mode needs "verificationToken" or "encryptKey", or anyone could post events` + notSet(unset)
	case f.Mode == "webhook" && f.Port == 0:
		f.Problem = `webhook mode needs a "port"`
	}
	if f.RedirectURL != "" && (checkURL("", f.RedirectURL) != nil || !strings.HasSuffix(f.RedirectURL, FeishuCallbackPath)) {
		return "redirectUrl", errors.New(`"redirectUrl" must be the web port's public address followed by ` + FeishuCallbackPath)
	}
	if checkURL("domain", f.BaseURL("open")) != nil {
		return "domain", errors.New(`"domain" must be "feishu", "lark" or a URL that starts with https://`)
	}
	return f.checkIDs(feishuID, feishuID, "use an open_id (ou_…) or a chat id (oc_…); the bot tells a stranger theirs")
}
