package config

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/parley/parley/internal/base/text"
)

// An Entry is a server as a command or a form writes it to mcp.json.
type Entry struct {
	Command     string            `json:"command,omitempty"`
	Args        []string          `json:"args,omitempty"`
	URL         string            `json:"url,omitempty"`
	Image       string            `json:"image,omitempty"`
	Transport   string            `json:"transport,omitempty"`
	Port        int               `json:"port,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Description string            `json:"description,omitempty"`
	KeepRunning bool              `json:"keepRunning,omitempty"`
}

var codeFence = regexp.MustCompile("(?m)^[ \\t]*```.*$")

// ReadEntries returns the entries of any program's MCP file as they are
// written. A single entry with nothing around it has the name "".
func ReadEntries(source string, content []byte) (map[string]json.RawMessage, error) {
	d := &decoder{file: source}
	content = codeFence.ReplaceAll(text.Decode(content), nil)
	if bytes.HasPrefix(bytes.TrimSpace(content), []byte(`"`)) { // a README's fragment
		content = slices.Concat([]byte("{"), content, []byte("\n}"))
	}
	var members []hujson.ObjectMember
	root, err := d.parse(content)
	if err == nil && isEntry(root) {
		members = []hujson.ObjectMember{{Name: hujson.Value{Value: hujson.String("")}, Value: root}}
	} else {
		members, err = d.entries(content)
	}
	if err != nil {
		return nil, err
	}
	entries := map[string]json.RawMessage{}
	for _, m := range members {
		entries[keyOf(m)] = plainJSON(m.Value)
	}
	return entries, nil
}

// ParseEntry reads one entry without expanding any ${VAR}, and returns the secrets in it.
func ParseEntry(name string, entry []byte) (_ MCPServer, secrets []string, err error) {
	d := &decoder{file: name}
	root, err := d.parse(entry)
	if err != nil {
		return MCPServer{}, nil, err
	}
	s, err := d.server(root)
	return s, d.secrets, err
}
