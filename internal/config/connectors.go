package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Connectors is connectors.json.
type Connectors struct {
	Web      Web        `json:"web"`
	MCP      Listener   `json:"mcp"`
	MCPAsk   MCPAsk     `json:"mcpAsk"`
	Telegram []Telegram `json:"telegram"`
	Feishu   []Feishu   `json:"feishu"`
	// Listed names the bots in the file's order, those that are off too.
	Listed []string `json:"-"`
	// Rules holds each bot's shared settings by name, for those that are off too.
	Rules map[string]Chat `json:"-"`
}

func (c *Connectors) setDefaults(env Env) {
	listener := func(port int, enabled bool) Listener {
		return Listener{Enabled: enabled, Host: cmp.Or(env.get("PARLEY_HOST"), "127.0.0.1"), Port: port}
	}
	c.MCP, c.Web.Listener, c.MCPAsk.Listener = listener(3001, true), listener(3002, true), listener(3003, false)
	c.Telegram, c.Feishu = make([]Telegram, 1), make([]Feishu, 1)
	c.Telegram[0].setDefaults(env)
	c.Feishu[0].setDefaults(env)
}

func (c *Connectors) check([]string) (string, error) {
	c.Rules = map[string]Chat{}
	for name, chat := range c.Bots {
		c.Listed, c.Rules[name] = append(c.Listed, name), chat
	}
	c.Telegram = slices.DeleteFunc(c.Telegram, func(t Telegram) bool { return !t.on(t.BotToken) })
	c.Feishu = slices.DeleteFunc(c.Feishu, func(f Feishu) bool { return !f.on(f.AppID + f.AppSecret) })
	for _, f := range c.Feishu {
		if f.RedirectURL != "" {
			c.Web.AllowedHosts = append(c.Web.AllowedHosts, f.RedirectURL)
		}
	}
	seen := map[string]bool{}
	for name, chat := range c.Bots {
		if seen[name] && chat.Problem == "" {
			kind, _, _ := strings.Cut(name, ":")
			return kind, fmt.Errorf("the bot %s is listed twice; two readers of one bot would compete for its messages", name)
		}
		seen[name], c.Rules[name] = true, chat
	}
	return "", nil
}

// Bots yields the name and shared settings of each bot that is switched on.
func (c Connectors) Bots(yield func(name string, chat Chat) bool) {
	for _, t := range c.Telegram {
		if !yield(t.Name(), t.Chat) {
			return
		}
	}
	for _, f := range c.Feishu {
		if !yield(f.Name(), f.Chat) {
			return
		}
	}
}

// A Listener is an HTTP port.
type Listener struct {
	Enabled bool   `json:"enabled"`
	Host    string `json:"host"`
	Port    int    `json:"port" max:"65535"`
	Auth    string `json:"auth" oneof:"token none"`
	// AllowedHosts are further names that Host and Origin may carry, such as a reverse proxy's.
	AllowedHosts []string `json:"allowedHosts"`
}

// On reports whether the port is to be opened.
func (l Listener) On() bool { return l.Enabled && l.Port != 0 }

// Addr is the address to bind.
func (l Listener) Addr() string { return net.JoinHostPort(l.Host, strconv.Itoa(l.Port)) }

// URL is the listener's base address as seen from this machine.
func (l Listener) URL() string {
	if ip, err := netip.ParseAddr(l.Host); err == nil && ip.IsUnspecified() {
		l.Host = "127.0.0.1"
	}
	return "http://" + l.Addr()
}

// Loopback reports whether only this machine can reach the port.
func (l Listener) Loopback() bool {
	ip, err := netip.ParseAddr(l.Host)
	return l.Host == "localhost" || err == nil && ip.IsLoopback()
}

func (l *Listener) check([]string) (string, error) {
	l.Host = cmp.Or(strings.Trim(l.Host, "[]"), "127.0.0.1")
	if l.Auth == "none" && l.On() && !l.Loopback() {
		return "auth", fmt.Errorf(`"auth": "none" is accepted only on loopback, and the host is %s; remove it and use a token`, l.Host)
	}
	return "", nil
}

// Web is the console's port.
type Web struct {
	Listener
	PublicURL string `json:"publicUrl"`
}

func (w *Web) check(unset []string) (string, error) {
	if w.PublicURL = strings.TrimRight(w.PublicURL, "/"); w.PublicURL != "" {
		if err := checkURL("publicUrl", w.PublicURL); err != nil {
			return "publicUrl", err
		}
		w.AllowedHosts = append(w.AllowedHosts, w.PublicURL)
	}
	return w.Listener.check(unset)
}

// MCPAsk is the Ask server's port.
type MCPAsk struct {
	Listener
	// Description replaces askWithSession's own, to tell callers when to ask.
	Description string `json:"description"`
}

// Chat holds the settings that every chat platform has.
type Chat struct {
	// Enabled is nil to mean "if there are credentials".
	Enabled   *bool    `json:"enabled"`
	Owners    []string `json:"owners"`
	AllowFrom []string `json:"allowFrom"`
	ChatIDs   []string `json:"chatIds"`
	Assistant string   `json:"assistant"`
	// Chats overrides settings for one chat ("ID") or topic ("ID/TOPIC").
	Chats     map[string]ChatOverride `json:"chats"`
	RespondTo string                  `json:"respondTo" oneof:"mentions all"`
	Pacing    bool                    `json:"pacing"`
	Streaming bool                    `json:"streaming"`
	Quiet     bool                    `json:"quiet"`
	Language  string                  `json:"language" oneof:"auto en zh"`
	Proxy     string                  `json:"proxy"`

	// TenantRole is Feishu's; it stands here with the other rules of admission.
	TenantRole string `json:"-"`
	// Problem says why this bot cannot run. The rest of the file still holds.
	Problem string `json:"-"`
}

// A ChatOverride changes a bot's settings in one chat or topic.
type ChatOverride struct {
	Assistant string `json:"assistant"`
	RespondTo string `json:"respondTo" oneof:"mentions all"`
}

func (c Chat) on(credentials string) bool {
	if c.Enabled != nil {
		return *c.Enabled
	}
	return credentials != ""
}

// In returns the settings that hold in a chat or topic.
func (c Chat) In(chat, topic string) ChatOverride {
	inChat, inTopic := c.Chats[chat], c.Chats[chat+"/"+topic]
	return ChatOverride{
		Assistant: cmp.Or(inTopic.Assistant, inChat.Assistant, c.Assistant),
		RespondTo: cmp.Or(inTopic.RespondTo, inChat.RespondTo, c.RespondTo),
	}
}

// InMoved is In for a chat that may have had another id, under which it may be listed.
func (c Chat) InMoved(chat, former, topic string) ChatOverride {
	here := c.In(chat, topic)
	if _, listed := c.Chats[former]; listed && here == c.In("", "") {
		return c.In(former, topic)
	}
	return here
}

// checkIDs refuses ids that could never match, since the bot would just seem deaf.
func (c *Chat) checkIDs(user, chat *regexp.Regexp, hint string) (string, error) {
	for _, list := range []struct {
		key   string
		ids   *[]string
		valid *regexp.Regexp
	}{{"owners", &c.Owners, user}, {"allowFrom", &c.AllowFrom, user}, {"chatIds", &c.ChatIDs, chat}} {
		if *list.ids = slices.DeleteFunc(*list.ids, func(id string) bool { return id == "" }); len(*list.ids) == 0 {
			*list.ids = nil // or writing [] would count as a change, and restart the bot
		}
		for _, id := range *list.ids {
			if !list.valid.MatchString(id) && (id != "*" || list.key != "allowFrom") {
				return list.key, fmt.Errorf("%q in %q is not an id; %s", id, list.key, hint)
			}
		}
	}
	if u, err := url.Parse(c.Proxy); c.Proxy != "" && (err != nil || u.Host == "") {
		return "proxy", errors.New(`"proxy" must be a URL such as http://127.0.0.1:7890 or socks5://127.0.0.1:1080`)
	}
	return "", nil
}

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

var (
	telegramID = regexp.MustCompile(`^-?[0-9]+$`)
	feishuID   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// Name identifies the bot; it outlasts a change of token.
func (t Telegram) Name() string {
	id, _, _ := strings.Cut(t.BotToken, ":")
	if !telegramID.MatchString(id) {
		id = "0"
	}
	return "telegram:" + id
}

func (t *Telegram) setDefaults(env Env) {
	t.Pacing, t.Streaming, t.Drafts = true, true, true
	t.BotToken, t.APIURL = env.get("TELEGRAM_BOT_TOKEN"), cmp.Or(env.get("TELEGRAM_API_URL"), "https://api.telegram.org")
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

func (f *Feishu) setDefaults(env Env) {
	f.Pacing, f.Streaming, f.MonthlyCallWarning = true, true, 8000
	f.AppID, f.AppSecret = env.get("FEISHU_APP_ID"), env.get("FEISHU_APP_SECRET")
	f.Domain, f.Host = cmp.Or(env.get("FEISHU_DOMAIN"), "feishu"), cmp.Or(env.get("PARLEY_HOST"), "127.0.0.1")
}

func (f *Feishu) check(unset []string) (string, error) {
	f.Chat.TenantRole, f.Domain = f.TenantRole, strings.TrimRight(f.Domain, "/")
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
