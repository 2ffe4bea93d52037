package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// Tools is tools.json.
type Tools struct {
	Sandbox   Sandbox          `json:"sandbox"`
	Policy    []Rule           `json:"policy"`
	WebFetch  WebFetch         `json:"webFetch"`
	WebSearch WebSearch        `json:"webSearch"`
	Skills    map[string]Skill `json:"skills"`
	// TimeoutSeconds bounds a call of any tool that has no limit of its own.
	TimeoutSeconds int `json:"timeoutSeconds" min:"1"`
}

func (t *Tools) setDefaults(env Env) {
	t.TimeoutSeconds = 120
	t.Sandbox = Sandbox{Mode: "auto", Image: "debian:stable-slim", TimeoutSeconds: 120, OutputBytes: 1 << 20, MemoryMiB: 1024, Processes: 256}
	t.WebSearch.braveKey, t.WebSearch.tavilyKey = env.get("BRAVE_API_KEY"), env.get("TAVILY_API_KEY")
}

func (t *Tools) check([]string) (string, error) {
	_, err := t.WebSearch.check(nil)
	return "webSearch", err
}

// Sandbox says how shell commands are confined.
type Sandbox struct {
	Mode    string `json:"mode" oneof:"auto bwrap docker none"`
	Network bool   `json:"network"`
	Image   string `json:"image"`
	// ReadOnly lists further host folders that bwrap shows.
	ReadOnly       []string `json:"readOnly"`
	TimeoutSeconds int      `json:"timeoutSeconds" min:"1"`
	OutputBytes    int      `json:"outputBytes" min:"1024" max:"4194304"`
	MemoryMiB      int      `json:"memoryMiB" min:"16"`
	Processes      int      `json:"processes" min:"8"`
}

// A Rule decides calls of some tools by some people. Empty Roles and People match everyone.
type Rule struct {
	Tools    []string `json:"tools"`
	Roles    []string `json:"roles" oneof:"owner member guest"`
	People   []string `json:"people"`
	Decision string   `json:"decision" oneof:"allow confirm approve deny"`
}

func (r *Rule) check([]string) (string, error) {
	if len(r.Tools) == 0 || r.Decision == "" {
		return "", errors.New(`a rule needs "tools" (use "*" for all) and "decision"`)
	}
	if r.Roles != nil && len(r.Roles) == 0 || r.People != nil && len(r.People) == 0 {
		return "", errors.New(`an empty "roles" or "people" could mean everyone or no one; fill it in or leave it out`)
	}
	for i, name := range r.People {
		r.People[i] = PersonName(name)
	}
	return "", nil
}

// WebFetch configures the address guard.
type WebFetch struct {
	// Allow lists private addresses, networks and host names that may be reached.
	Allow []string `json:"allow"`
}

func (w *WebFetch) check([]string) (string, error) {
	for _, entry := range w.Allow {
		if _, err := netip.ParsePrefix(entry); err != nil && strings.Contains(entry, "/") {
			return "allow", fmt.Errorf("%q is not an address, a network such as 10.0.0.0/8 or a host name", entry)
		}
	}
	return "", nil
}

// WebSearch names the search service. An empty Provider means none.
type WebSearch struct {
	Provider string `json:"provider" oneof:"searxng brave tavily"`
	URL      string `json:"url"`
	APIKey   string `json:"apiKey"`

	braveKey, tavilyKey string
}

func (w *WebSearch) check([]string) (string, error) {
	switch {
	case w.Provider != "":
	case w.URL != "" || w.APIKey != "":
		return "", errors.New(`"provider" is missing; use searxng, brave or tavily`)
	case w.braveKey != "":
		w.Provider = "brave"
	case w.tavilyKey != "":
		w.Provider = "tavily"
	default:
		return "", nil
	}
	switch w.Provider {
	case "brave":
		w.URL, w.APIKey = cmp.Or(w.URL, "https://api.search.brave.com"), cmp.Or(w.APIKey, w.braveKey)
	case "tavily":
		w.URL, w.APIKey = cmp.Or(w.URL, "https://api.tavily.com"), cmp.Or(w.APIKey, w.tavilyKey)
	}
	w.URL = strings.TrimRight(w.URL, "/")
	return "url", checkURL("url", w.URL)
}
