package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	scopeWikiNode   = "wiki:node:read"
	scopeFindPeople = "contact:user:search"
	// listed is about how many items a listing gives before it says how to go on.
	listed   = 100
	maxPages = 200
)

// A user is one tool call's way into the API, as its caller.
type user struct {
	*Service
	ctx    context.Context
	app    App
	caller toolcenter.Caller
	zone   *time.Location
	scopes []string
	people map[string]string // open_ids by name
}

// do makes a request, waiting out rate limits and renewing a refused token.
func (u *user) do(r feishuapi.Request) ([]byte, error) {
	refused := ""
	for tries := 1; ; tries++ {
		token, err := u.accessToken(u.ctx, u.app, u.caller, u.scopes, refused)
		if err != nil {
			return nil, err
		}
		r.AsUser = true
		r.UserToken = token
		body, err := u.app.API.Do(u.ctx, r)
		var refusal *feishuapi.Error
		if !errors.As(err, &refusal) {
			return body, err
		}
		const bitableBusy, bitableConflict = 1254290, 1254291
		switch code := refusal.Code; {
		case code == feishuapi.CodeUserLacksScope && len(refusal.Scopes) > 0:
			// Any one of them will do, and ours is the one that the app is likely to have.
			ours := Scopes()
			i := slices.IndexFunc(refusal.Scopes, func(s string) bool { return slices.Contains(ours, s) })
			return nil, lacking(union(u.scopes, []string{refusal.Scopes[max(i, 0)]}))
		case code == feishuapi.CodeBadUserToken || code == feishuapi.CodeExpiredUserToken:
			if refused != "" {
				return nil, lacking(u.scopes)
			}
			refused = token
		case code == feishuapi.CodeQuotaSpent, tries > 5, refusal.RetryAfter == 0 && code != bitableBusy && code != bitableConflict:
			return nil, err
		default:
			if !outbound.Sleep(u.ctx, max(refusal.RetryAfter, time.Second)) {
				return nil, err
			}
		}
	}
}

// send makes a request and decodes the "data" of its reply. A path's %s are ids.
func send[Data any](u *user, method string, query url.Values, body any, path string, ids ...string) (Data, error) {
	var reply struct{ Data Data }
	for _, id := range ids {
		if id == "" {
			return reply.Data, errors.New("an id or link is missing")
		}
		path = strings.Replace(path, "%s", feishuapi.ID(id), 1)
	}
	raw, err := u.do(feishuapi.Request{Method: method, Path: path, Query: query, Body: body})
	if err == nil && json.Unmarshal(raw, &reply) != nil {
		err = errors.New("the reply from Feishu could not be read")
	}
	return reply.Data, err
}

func get[Data any](u *user, query url.Values, path string, ids ...string) (Data, error) {
	return send[Data](u, http.MethodGet, query, nil, path, ids...)
}

func post[Data any](u *user, body any, path string, ids ...string) (Data, error) {
	return send[Data](u, http.MethodPost, nil, body, path, ids...)
}

// ignored is the data of a reply that says nothing we need.
type ignored = json.RawMessage

// values makes a query of pairs, leaving out those with no value.
func values(pairs ...string) url.Values {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	return query
}

type page[Item any] struct {
	Items, Files []Item
	More         bool   `json:"has_more"`
	Token        string `json:"page_token"`
	NextToken    string `json:"next_page_token"`
}

// pages follows a listing from a token until it has at least want items, or
// all of them for 0. next is set if there are more. An empty page may not be the last.
func pages[Item any](token string, want int, fetch func(token string) (page[Item], error)) (items []Item, next string, err error) {
	for range maxPages {
		p, err := fetch(token)
		items = slices.Concat(items, p.Items, p.Files)
		token = cmp.Or(p.NextToken, p.Token)
		if err != nil || !p.More || token == "" {
			return items, "", err
		}
		if want > 0 && len(items) >= want {
			return items, token, nil
		}
	}
	if want == 0 {
		err = fmt.Errorf("the listing has more than %d pages", maxPages)
	}
	return items, token, err
}

// list is pages for a plain GET.
func list[Item any](u *user, token string, want, pageSize int, query url.Values, path string, ids ...string) ([]Item, string, error) {
	return pages(token, want, func(token string) (page[Item], error) {
		q := values("page_size", strconv.Itoa(pageSize), "page_token", token)
		maps.Copy(q, query)
		return get[page[Item]](u, q, path, ids...)
	})
}

// lines writes a line for each item, and how to go on.
func lines[Item any](items []Item, next string, line func(Item) string) string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = line(item)
	}
	if next != "" {
		out = append(out, fmt.Sprintf("[there are more: repeat with page_token %q]", next))
	}
	return cmp.Or(strings.Join(out, "\n"), "None.")
}

// inBatches does the work in pieces, and on a failure says how far it got.
func inBatches[Item any](items []Item, size int, noun string, do func(batch []Item, done int) error) error {
	if len(items) == 0 {
		return fmt.Errorf("no %s were given", noun)
	}
	for done := 0; done < len(items); done += size {
		if err := do(items[done:min(done+size, len(items))], done); err != nil && done > 0 {
			return fmt.Errorf("the first %d of %d %s were done, and must not be repeated; then: %w", done, len(items), noun, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// A target is a document, table, file or folder.
type target struct {
	kind, token string
	// site and query are those of the link, if one was given.
	site  string
	query url.Values
}

// linkPaths maps each kind to the path of its links.
var linkPaths = map[string]string{"docx": "docx", "doc": "docs", "sheet": "sheets", "bitable": "base", "wiki": "wiki",
	"folder": "drive/folder", "file": "file", "mindnote": "mindnotes", "slides": "slides"}

// parse reads a pasted link, or takes a bare token to be of the given kind.
func (u *user) parse(ref, kind string) target {
	t := target{kind: kind, token: strings.Trim(ref, " <>\n"), site: "https://feishu.cn"}
	if strings.Contains(u.app.Config.BaseURL("open"), "larksuite") {
		t.site = "https://larksuite.com"
	}
	if strings.HasPrefix(t.token, "wik") {
		t.kind = "wiki"
	}
	address := t.token
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	link, err := url.Parse(address)
	if err != nil || !strings.Contains(t.token, "/") {
		return t
	}
	path := strings.Trim(link.Path, "/")
	t.site = "https://" + link.Host
	t.query = link.Query()
	t.token = path[strings.LastIndexByte(path, '/')+1:]
	for linked, prefix := range linkPaths {
		if strings.HasPrefix(path, prefix+"/") {
			t.kind = linked
		}
	}
	return t
}

// resolve is parse, with a wiki page replaced by what it holds. kind may be "" for any.
func (u *user) resolve(ref, kind string) (target, error) {
	t := u.parse(ref, kind)
	if t.kind == "wiki" {
		node, err := u.wikiNode(t.token)
		t.kind, t.token = node.Type, node.Object
		if err != nil {
			return t, err
		}
	}
	if kind != "" && t.kind != kind {
		return t, fmt.Errorf("that is a %s, and this tool needs a %s", t.kind, kind)
	}
	return t, nil
}

func (t target) link() string {
	return t.site + "/" + cmp.Or(linkPaths[t.kind], t.kind) + "/" + t.token
}

// parseTime reads a date, or a date and time in the caller's zone unless it names another.
func (u *user) parseTime(s string) (at time.Time, dateOnly bool, err error) {
	if at, dateOnly, ok := text.ParseTime(s, u.zone); ok {
		return at, dateOnly, nil
	}
	return at, false, fmt.Errorf("%q is not a time; write 2026-12-31 or 2026-12-31 14:30", s)
}

func (u *user) formatTime(at time.Time) string { return at.In(u.zone).Format("2006-01-02 15:04") }

// openID finds a person by name. "me" is the caller.
func (u *user) openID(name string) (string, error) {
	name = strings.TrimPrefix(strings.TrimSpace(name), "@")
	switch {
	case strings.EqualFold(name, "me"), name == "我":
		return u.caller.User, nil
	case strings.HasPrefix(name, "ou_"):
		return name, nil
	case u.people[name] != "":
		return u.people[name], nil
	}
	type person struct {
		Name   string
		OpenID string `json:"open_id"`
	}
	found, err := get[struct{ Users []person }](u, values("query", name, "page_size", "20"), "search/v1/user")
	if err != nil {
		return "", err
	}
	exact := slices.DeleteFunc(slices.Clone(found.Users), func(p person) bool { return !strings.EqualFold(p.Name, name) })
	if len(exact) != 1 {
		return "", fmt.Errorf("%q does not name exactly one person; give an open_id. Near it:\n%s", name,
			lines(found.Users, "", func(p person) string { return p.Name + " " + p.OpenID }))
	}
	if u.people == nil {
		u.people = map[string]string{}
	}
	u.people[name] = exact[0].OpenID
	return exact[0].OpenID, nil
}
