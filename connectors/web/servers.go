package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter/mcpclient"
)

func (c *Console) serversPage(r request) (templ.Component, error) {
	return serversPage(r, c.options.Servers.List(""), c.version(config.MCPFile)), nil
}

func serverURL(name string) string { return "/server?name=" + url.QueryEscape(name) }

func (c *Console) addServer(r request) (templ.Component, error) {
	entries := []byte(r.field("json"))
	if len(entries) == 0 {
		entries = entryFromForm(r)
	}
	problems, err := c.options.Admin.AddServers(r.field("name"), entries, false, r.field("version"))
	if err == nil && len(problems) > 0 {
		err = errors.New("the others were added, but: " + strings.Join(problems, "; "))
	}
	return r.done("/servers", err)
}

var shellWord = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)

func entryFromForm(r request) []byte {
	var entry config.Entry
	values := map[string]string{}
	for line := range strings.Lines(r.field("values")) {
		if i := strings.IndexAny(line, "=:"); i > 0 {
			values[strings.TrimSpace(line[:i])] = strings.TrimSpace(line[i+1:])
		}
	}
	words := shellWord.FindAllString(r.field("target"), -1)
	for i, word := range words {
		words[i] = strings.Trim(word, `"'`)
	}
	switch kind := r.field("kind"); {
	case len(words) == 0:
	case kind == "url":
		entry.URL, entry.Headers = words[0], values
	case kind == "image":
		entry.Image, entry.Args, entry.Env = words[0], words[1:], values
	default:
		entry.Command, entry.Args, entry.Env = words[0], words[1:], values
	}
	encoded, _ := json.Marshal(entry) // a plain struct
	return encoded
}

type serverDetail struct {
	mcpclient.Status
	entry, version string
	tested         bool
}

func (c *Console) serverPage(r request) (templ.Component, error) {
	name := r.field("name")
	doc, err := c.options.Admin.Document(config.MCPFile)
	if err != nil {
		return nil, err
	}
	all := c.options.Servers.List("")
	i := slices.IndexFunc(all, func(s mcpclient.Status) bool { return s.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no server %q", name)
	}
	d := serverDetail{Status: all[i], version: doc.Version, tested: r.Form.Has("tested")}
	if detail, err := c.options.Servers.Describe(r.Context(), name); err == nil { // one that is off or invalid has no more to show
		d.Status = detail
	}
	d.entry, _ = c.hideSecrets(doc.Get(doc.ServerPath(name)...))
	return serverPage(r, d), nil
}

func (c *Console) changeServer(r request) (_ templ.Component, err error) {
	name, version := r.field("name"), r.field("version")
	switch r.field("action") {
	case "test":
		status, err := c.options.Servers.Test(r.Context(), name)
		if err == nil && status.State != "failed" {
			return r.done(serverURL(name)+"&tested", nil)
		}
		return r.done(serverURL(name), err)
	case "stop":
		return r.done(serverURL(name), c.options.Servers.Stop(r.Context(), name))
	case "remove":
		return r.done("/servers", c.options.Admin.RemoveServer(r.Context(), name, version))
	}
	doc, err := c.options.Admin.Document(config.MCPFile)
	if err != nil {
		return nil, err
	}
	_, restore := c.hideSecrets(doc.Get(doc.ServerPath(name)...))
	_, err = c.options.Admin.AddServers(name, []byte(restore.Replace(r.field("json"))), true, cmp.Or(version, doc.Version))
	return r.done(serverURL(name), err)
}

// onlyReferences matches a value whose secret, if it has one, is in the environment.
var onlyReferences = regexp.MustCompile(`^(Bearer |Basic )?(\$\{(env:)?\w+\})*$`)

// hideSecrets writes an entry with a placeholder for each value that may be a
// secret, and returns what puts them back.
func (c *Console) hideSecrets(entry json.RawMessage) (shown string, restore *strings.Replacer) {
	var pairs []string
	var walk func(value any, private bool) any
	walk = func(value any, private bool) any {
		switch v := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				v[key] = walk(v[key], private || key == "env" || key == "headers" || secret.IsName(key))
			}
		case []any:
			var args []string
			for i, item := range v {
				args = append(args, fmt.Sprint(item))
				v[i] = walk(item, private || secret.IsArg(args, i))
			}
		case string:
			if (private || secret.IsURL(v) || len(secret.Within(v)) > 0 || c.options.Redact(v) != v) && !onlyReferences.MatchString(v) {
				placeholder := fmt.Sprintf("(hidden value %d)", len(pairs)/2+1)
				pairs = append(pairs, `"`+placeholder+`"`, text.ReadableJSON(v, "  "))
				return placeholder
			}
		}
		return value
	}
	var value any
	_ = json.Unmarshal(entry, &value) // the config reader has parsed it
	return text.ReadableJSON(walk(value, false), "  "), strings.NewReplacer(pairs...)
}
