package web

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter/mcpclient"
)

func (c *Console) serversPage(r request) (templ.Component, error) {
	return serversPage(r, c.options.Servers.List(""), c.version(config.MCPFile), c.options.Operations.ConfigProblem(config.MCPFile)), nil
}

func serverURL(name string) string { return "/server?name=" + url.QueryEscape(name) }

// addServer heeds no version, since it replaces nothing.
func (c *Console) addServer(r request) (_ templ.Component, err error) {
	entries := []byte(r.field("json"))
	if len(entries) == 0 {
		entries, err = entryFromForm(r)
	}
	if err != nil {
		return nil, err
	}
	if placeholders.Match(entries) {
		return nil, errPlaceholder(r)
	}
	problems, err := c.options.Admin.AddServers(r.field("name"), entries, false, "")
	if err == nil && len(problems) > 0 {
		err = r.refuse("The others were added, but: %s", "其余已添加，但：%s", strings.Join(problems, "; "))
	}
	return r.done("/servers", err)
}

func entryFromForm(r request) ([]byte, error) {
	if r.field("kind") == "url" {
		headers, err := config.ReadVariables(r.field("values"), ":=")
		return []byte(text.JSON(config.Entry{URL: strings.Trim(r.field("target"), `"'`), Headers: headers})), err
	}
	words, env, err := config.SplitCommand(r.field("target"))
	if err != nil {
		return nil, err
	}
	values, err := config.ReadVariables(r.field("values"), "=")
	maps.Copy(env, values)
	entry := config.Entry{Command: words[0], Args: words[1:], Env: env}
	if r.field("kind") == "image" {
		entry = config.Entry{Image: words[0], Args: words[1:], Env: env}
	}
	return []byte(text.JSON(entry)), err
}

type serverDetail struct {
	mcpclient.Status
	entry, version, problem string
}

func serverEntry(doc *config.Document, name string) entry { return entry{doc, doc.ServerPath(name)} }

func (c *Console) serverPage(r request) (templ.Component, error) {
	name := r.field("name")
	all := c.options.Servers.List("")
	i := slices.IndexFunc(all, func(s mcpclient.Status) bool { return s.Name == name })
	if i < 0 {
		return nil, r.refuse("There is no server %q.", "没有服务器 %q。", name)
	}
	d := serverDetail{Status: all[i], problem: c.options.Operations.ConfigProblem(config.MCPFile)}
	if detail, err := c.options.Servers.Describe(r.Context(), name); err == nil { // one that is off or invalid has no more to show
		d.Status = detail
	}
	if doc, err := c.options.Admin.Document(config.MCPFile); err == nil {
		d.entry, _ = hideValues(doc.Get(doc.ServerPath(name)...))
		d.version = serverEntry(doc, name).version()
	}
	return serverPage(r, d), nil
}

func (c *Console) changeServer(r request) (templ.Component, error) {
	ctx, name, action := r.Context(), r.field("name"), r.field("action")
	if action == "stop" {
		return r.done(serverURL(name), c.options.Servers.Stop(ctx, name))
	}
	doc, err := c.options.Admin.Document(config.MCPFile)
	if err != nil {
		return nil, err
	}
	if err := serverEntry(doc, name).checkVersion(r); err != nil {
		return nil, err
	}
	if action == "remove" {
		return r.done("/servers", c.options.Admin.RemoveServer(ctx, name, doc.Version))
	}
	typed, err := typedEntry(r, doc.Get(doc.ServerPath(name)...))
	if err != nil {
		return nil, err
	}
	if action == "test" {
		status, err := c.options.Operations.TryServer(ctx, name, typed)
		if err != nil {
			return nil, err
		}
		return r.report(serverReport(status))
	}
	_, err = c.options.Admin.AddServers(name, typed, true, doc.Version)
	return r.done(serverURL(name), err)
}

// typedEntry returns the entry that is on the screen, with its hidden values put back.
func typedEntry(r request, saved json.RawMessage) (json.RawMessage, error) {
	if !r.Form.Has("json") {
		return saved, nil
	}
	_, hidden := hideValues(saved)
	restored, whole := restoreValues(r.field("json"), hidden)
	if !whole {
		return nil, errPlaceholder(r)
	}
	entries, err := config.ReadEntries("the JSON", []byte(restored))
	if err != nil {
		return nil, errors.New(config.WithoutPlace(err.Error()))
	}
	if len(entries) != 1 {
		return nil, r.refuse("This must be one server's entry.", "这里只能填写一个服务器的配置。")
	}
	return slices.Collect(maps.Values(entries))[0], nil
}
