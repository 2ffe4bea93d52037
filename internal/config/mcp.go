package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

// MCP is mcp.json.
type MCP struct {
	// Servers are the valid entries, switched off or not.
	Servers map[string]MCPServer
	// Skipped says what is wrong with each other entry.
	Skipped map[string]string
	// Notes lists keys that were not understood.
	Notes []string
}

// The transports of MCP.
const (
	Stdio = "stdio"
	SSE   = "sse"
	HTTP  = "http"
)

// An MCPServer is one entry, with other programs' spellings translated.
type MCPServer struct {
	Launch
	Description  string   `json:"description"`
	Enabled      bool     `json:"enabled"`
	KeepRunning  bool     `json:"keepRunning"`
	IncludeTools []string `json:"includeTools"`
	ExcludeTools []string `json:"excludeTools"`
	// AlwaysLoad holds patterns; true in the file stands for all.
	AlwaysLoad          []string `json:"alwaysLoad"`
	IdentityHeaders     bool     `json:"identityHeaders"`
	PerPerson           bool     `json:"perPerson"`
	StartTimeoutSeconds int      `json:"startTimeoutSeconds" min:"1"`
	TimeoutSeconds      int      `json:"timeoutSeconds" min:"1"`
	IdleSeconds         int      `json:"idleSeconds" min:"1"`
	OAuth               MCPOAuth `json:"oauth"`
	// FromEnv holds the values that ${VAR} gave the entry.
	FromEnv []string `json:"-"`
	dialects
}

// Launch holds what decides which server is reached, and so which tools it has.
type Launch struct {
	// Transport is empty for a URL that is to find its own.
	Transport string            `json:"transport"`
	Command   string            `json:"command"`
	Args      []string          `json:"args" trim:"no"`
	Env       map[string]string `json:"env"`
	EnvFile   string            `json:"envFile"`
	Cwd       string            `json:"cwd"`
	Sandbox   bool              `json:"sandbox"`

	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	CAFile  string            `json:"caFile"`

	Image   string   `json:"image"`
	Port    int      `json:"port" max:"65535"`
	Path    string   `json:"path"`
	Volumes []string `json:"volumes"`
	// User is left out of the JSON when empty, which keeps the fingerprints of stored catalogs.
	User      string `json:"user,omitempty"`
	MemoryMiB int    `json:"memoryMiB"`
	Processes int    `json:"processes"`
}

// MCPOAuth is for servers whose clients must be registered beforehand.
type MCPOAuth struct {
	ClientID     string `json:"clientId"`
	ClientSecret string `json:"clientSecret"`
	// ClientMetadataURL is the address of a client id metadata document.
	ClientMetadataURL string   `json:"clientMetadataUrl"`
	Scopes            []string `json:"scopes"`
	CallbackPort      int      `json:"callbackPort" max:"65535"`
}

// dialects are the keys of Claude, Cursor, VS Code, xbot and others.
type dialects struct {
	Type          string   `json:"type"`
	ServerURL     string   `json:"serverUrl"`
	HTTPURL       string   `json:"httpUrl"`
	Disabled      bool     `json:"disabled"`
	DisabledTools []string `json:"disabledTools"`
	Instructions  string   `json:"instructions"`
	Timeout       int      `json:"timeout"`
}

// ignoredKeys mean something only to other programs. Approval is tools.json's business.
var ignoredKeys = []string{"autoApprove", "alwaysAllow", "trust", "name", "dev", "gallery", "version", "source"}

func (s *MCPServer) check(unset []string) (string, error) {
	s.URL = cmp.Or(s.URL, s.ServerURL, s.HTTPURL)
	s.Description = cmp.Or(s.Description, s.Instructions)
	s.Enabled = s.Enabled && !s.Disabled
	s.ExcludeTools = slices.Concat(s.ExcludeTools, s.DisabledTools)
	if s.Timeout >= 1000 { // some programs count milliseconds
		s.Timeout /= 1000
	}
	s.TimeoutSeconds = cmp.Or(s.TimeoutSeconds, s.Timeout, 120)
	if IsPersonal(*s) {
		s.IdleSeconds = cmp.Or(s.IdleSeconds, 5*60)
	}
	s.IdleSeconds = cmp.Or(s.IdleSeconds, 30*60)
	s.StartTimeoutSeconds = cmp.Or(s.StartTimeoutSeconds, 120)
	if slices.Equal(s.AlwaysLoad, []string{"true"}) {
		s.AlwaysLoad = []string{"*"}
	}
	switch given := strings.ToLower(cmp.Or(s.Transport, s.Type)); {
	case given == SSE:
		s.Transport = SSE
	case strings.Contains(given, HTTP):
		s.Transport = HTTP
	case !slices.Contains([]string{"", Stdio, "local", "remote", "docker"}, given):
		return "transport", fmt.Errorf("the transport %q is unknown; use stdio, sse or http", given)
	case s.URL != "":
		s.Transport = ""
	case s.Port != 0 && given != Stdio:
		s.Transport = HTTP
	default:
		s.Transport = Stdio
	}
	s.dialects = dialects{}
	values := slices.Concat(s.Args, headersAndEnv(*s), []string{s.URL})
	switch misuse := checkPersonal(*s); {
	case !s.Enabled:
	case misuse != nil:
		return "", misuse
	case len(unset) > 0:
		return "", errors.New("a value is empty" + notSet(unset))
	case slices.ContainsFunc(values, func(v string) bool { return strings.Contains(v, "${input:") }):
		return "", errors.New("${input:...} asks an editor for a value; write the value, or ${NAME} for an environment variable")
	case (s.URL == "") == (s.Command == "" && s.Image == ""):
		return "", errors.New(`give either "url", or "command" or "image"`)
	case s.URL != "":
		return "url", checkURL("url", s.URL)
	case s.Transport != Stdio && (s.Image == "" || s.Port == 0):
		return "transport", fmt.Errorf(`the transport %s needs a "url", or an "image" and the "port" inside it`, s.Transport)
	}
	return "", nil
}

// serversIn finds the object that holds the entries, and the keys that lead to it.
func serversIn(root hujson.Value) (*hujson.Object, []string) {
	for _, path := range [][]string{{"mcpServers"}, {"servers"}, {"mcp", "servers"}} {
		if found := root.Find("/" + strings.Join(path, "/")); found != nil {
			object, _ := found.Value.(*hujson.Object)
			return object, path
		}
	}
	object, ok := root.Value.(*hujson.Object)
	if ok && slices.ContainsFunc(object.Members, func(m hujson.ObjectMember) bool { return isEntry(m.Value) }) {
		return object, nil // entries pasted with nothing around them
	}
	if ok && !slices.ContainsFunc(object.Members, func(m hujson.ObjectMember) bool { return m.Value.Value.Kind() == '{' }) {
		return &hujson.Object{}, []string{"mcpServers"}
	}
	return nil, nil
}

func isEntry(v hujson.Value) bool {
	return slices.ContainsFunc([]string{"/command", "/url", "/serverUrl", "/httpUrl", "/image"}, func(key string) bool { return v.Find(key) != nil })
}

func (d *decoder) entries(content []byte) ([]hujson.ObjectMember, error) {
	root, err := d.parse(content)
	if err != nil {
		return nil, err
	}
	servers, _ := serversIn(root)
	if servers == nil {
		return nil, d.errorAt(root.StartOffset, `the file must look like {"mcpServers": {"NAME": {...}}}`)
	}
	var entries []hujson.ObjectMember
	for _, m := range servers.Members {
		if inner, ok := m.Value.Value.(*hujson.Object); ok && keyOf(m) == "mcpServers" { // a whole block pasted inside ours
			entries = append(entries, inner.Members...)
		} else {
			entries = append(entries, m)
		}
	}
	return entries, nil
}

func (d *decoder) server(v hujson.Value) (MCPServer, error) {
	s := MCPServer{Enabled: true}
	d.lenient, d.fromEnv = true, nil
	err := d.value(v, reflect.ValueOf(&s).Elem(), "an entry", "")
	s.FromEnv = d.fromEnv
	return s, err
}

func decodeMCP(d *decoder, content []byte) (MCP, error) {
	entries, err := d.entries(content)
	c := MCP{Servers: map[string]MCPServer{}, Skipped: map[string]string{}}
	for _, m := range entries {
		name := keyOf(m)
		s, err := d.server(m.Value)
		if _, twice := c.Servers[name]; twice || strings.TrimSpace(name) == "" {
			c.Notes = append(c.Notes, d.errorAt(m.Name.StartOffset, "the name %q is empty or taken, so this entry is skipped", name).Error())
		} else if err != nil {
			c.Skipped[name] = err.Error()
		} else {
			c.Servers[name] = s
		}
	}
	c.Notes = append(c.Notes, d.notes...)
	return c, err
}

// PointsAtUs reports whether a URL plainly names one of our own MCP ports.
func PointsAtUs(address string, c Connectors) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // a name is neither loopback nor unspecified
	local := ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(u.Hostname(), "localhost")
	return slices.ContainsFunc([]Listener{c.MCP, c.MCPAsk.Listener}, func(l Listener) bool {
		return l.On() && u.Port() == strconv.Itoa(l.Port) && (local || strings.EqualFold(u.Hostname(), l.Host))
	})
}
