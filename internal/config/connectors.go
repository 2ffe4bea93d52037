package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Connectors is connectors.json.
type Connectors struct {
	Web      Web             `json:"web"`
	MCP      Listener        `json:"mcp"`
	MCPAsk   MCPAsk          `json:"mcpAsk"`
	Telegram []Telegram      `json:"telegram"`
	Feishu   []Feishu        `json:"feishu"`
	Slack    []Slack         `json:"slack"`
	Discord  []Discord       `json:"discord"`
	Hooks    map[string]Hook `json:"hooks"`
	OIDC     OIDC            `json:"oidc"`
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
	for _, p := range Platforms {
		p.section(c).setDefaults(env)
	}
}

func (c *Connectors) check([]string) (string, error) {
	c.Rules = map[string]Chat{}
	for name, chat := range c.Bots {
		c.Listed = append(c.Listed, name)
		c.Rules[name] = chat
	}
	for _, p := range Platforms {
		p.section(c).dropThoseOff()
		for _, bot := range p.Bots(*c) {
			if address := bot.webAddress(); address != "" {
				c.Web.AllowedHosts = append(c.Web.AllowedHosts, address)
			}
		}
	}
	if c.OIDC.TakesTokens() {
		c.OIDC.protect(&c.MCP, c.OIDC.Audience[0])
		c.OIDC.protect(&c.MCPAsk.Listener, c.OIDC.Audience[len(c.OIDC.Audience)-1])
	}
	seen := map[string]bool{}
	for name, chat := range c.Bots {
		if seen[name] && chat.Problem == "" {
			kind, _, _ := strings.Cut(name, ":")
			return kind, fmt.Errorf("the bot %s is listed twice; two readers of one bot would compete for its messages", name)
		}
		seen[name] = true
		c.Rules[name] = chat
	}
	return "", nil
}

// Bots yields the name and shared settings of each bot that is switched on.
func (c Connectors) Bots(yield func(name string, chat Chat) bool) {
	for _, p := range Platforms {
		for _, bot := range p.Bots(c) {
			if !yield(bot.Name(), bot.Shared()) {
				return
			}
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
	// Resource is set on an MCP port that takes an issuer's access tokens.
	Resource Resource `json:"-"`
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
	w.PublicURL = strings.TrimRight(w.PublicURL, "/")
	if w.PublicURL != "" {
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

var defaultChat = Chat{Pacing: true, Streaming: true, GroupContext: 50}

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
	// Busy says what a message does during its sender's turn. The default is to steer it.
	Busy      string `json:"busy" oneof:"steer queue"`
	Pacing    bool   `json:"pacing"`
	Streaming bool   `json:"streaming"`
	Quiet     bool   `json:"quiet"`
	Language  string `json:"language" oneof:"auto en zh"`
	Proxy     string `json:"proxy"`

	// GroupContext is how many of a group's messages that do not address the bot are kept for the next mention.
	GroupContext int `json:"groupContext" max:"1000"`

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

// Shared implements [Bot].
func (c Chat) Shared() Chat { return c }

// Webhook implements [Bot] for a platform that needs no port.
func (Chat) Webhook() Listener { return Listener{} }

func (Chat) webAddress() string { return "" }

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
		*list.ids = slices.DeleteFunc(*list.ids, func(id string) bool { return id == "" })
		if len(*list.ids) == 0 {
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
