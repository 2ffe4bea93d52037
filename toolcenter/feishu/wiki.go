package feishu

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

func wikiTools() []spec {
	return []spec{
		define("wiki", "list_spaces", "List wiki spaces.", reads, "wiki:space:retrieve", (*user).listSpaces),
		define("wiki", "list_nodes", "List the pages in a wiki space or under a page.", reads, "wiki:node:retrieve "+scopeWikiNode, (*user).listNodes),
		define("wiki", "get_node", "Describe a wiki page.", reads, scopeWikiNode, (*user).getNode),
		define("wiki", "create_node", "Create a wiki page.", writes, "wiki:node:create "+scopeWikiNode, (*user).createNode),
		define("wiki", "move_node", "Move a wiki page.", writes, "wiki:node:move "+scopeWikiNode, (*user).moveNode),
		define("wiki", "search", "Search the wiki.", reads, scopeSearch, func(u *user, in searchInput) (string, error) { return u.search(in, true) }),
	}
}

type paged struct {
	PageToken string `json:"page_token,omitempty"`
}

func (u *user) listSpaces(in paged) (string, error) {
	type space struct {
		ID                string `json:"space_id"`
		Name, Description string
	}
	spaces, next, err := list[space](u, in.PageToken, listed, 50, nil, "wiki/v2/spaces")
	return lines(spaces, next, func(s space) string {
		return strings.TrimSpace(fmt.Sprintf("%s (space_id %s) %s", s.Name, s.ID, text.Line(s.Description, 100)))
	}), err
}

type node struct {
	Space    string `json:"space_id,omitempty"`
	Token    string `json:"node_token,omitempty"`
	Parent   string `json:"parent_node_token,omitempty"`
	Object   string `json:"obj_token,omitempty"`
	Type     string `json:"obj_type"`
	NodeType string `json:"node_type,omitempty"`
	Title    string `json:"title"`
	Children bool   `json:"has_child,omitempty"`
}

func (u *user) wikiNode(token string) (node, error) {
	found, err := get[struct{ Node node }](u, values("token", token), "wiki/v2/spaces/get_node")
	return found.Node, err
}

func (u *user) nodeLine(n node) string {
	link := u.parse(n.Token, "wiki").link()
	if n.Children {
		link += " (has subpages)"
	}
	return fmt.Sprintf("%s [%s] %s", n.Title, n.Type, link)
}

// A place is a space's top level, or a page.
type place struct {
	Space  string `json:"space_id,omitempty"`
	Parent string `json:"parent,omitempty" jsonschema:"link or token of the parent page; give this or space_id"`
}

func (u *user) locate(p place) (place, error) {
	if p.Parent == "" {
		return place{Space: u.parse(p.Space, "wiki").token}, nil
	}
	parent, err := u.wikiNode(u.parse(p.Parent, "wiki").token)
	return place{parent.Space, parent.Token}, err
}

type listNodesInput struct {
	place
	paged
}

func (u *user) listNodes(in listNodesInput) (string, error) {
	at, err := u.locate(in.place)
	if err != nil {
		return "", err
	}
	nodes, next, err := list[node](u, in.PageToken, listed, 50, values("parent_node_token", at.Parent), "wiki/v2/spaces/%s/nodes", at.Space)
	return lines(nodes, next, u.nodeLine), err
}

type nodeInput struct {
	Node string `json:"node" jsonschema:"link or token"`
}

func (u *user) getNode(in nodeInput) (string, error) {
	n, err := u.wikiNode(u.parse(in.Node, "wiki").token)
	return fmt.Sprintf("%s\nspace_id %s, parent %s, content token %s", u.nodeLine(n), n.Space, cmp.Or(n.Parent, "none"), n.Object), err
}

type createNodeInput struct {
	place
	Title string `json:"title"`
	Type  string `json:"type,omitempty" enum:"docx sheet bitable"`
}

func (u *user) createNode(in createNodeInput) (string, error) {
	at, err := u.locate(in.place)
	if err != nil {
		return "", err
	}
	made, err := post[struct{ Node node }](u, node{Parent: at.Parent, Type: cmp.Or(in.Type, "docx"), NodeType: "origin", Title: in.Title}, "wiki/v2/spaces/%s/nodes", at.Space)
	return "Created " + u.nodeLine(made.Node), err
}

type moveNodeInput struct {
	nodeInput
	place
}

func (u *user) moveNode(in moveNodeInput) (string, error) {
	n, err := u.wikiNode(u.parse(in.Node, "wiki").token)
	if err != nil {
		return "", err
	}
	to, err := u.locate(in.place)
	if err != nil {
		return "", err
	}
	_, err = post[ignored](u, struct {
		Parent string `json:"target_parent_token,omitempty"`
		Space  string `json:"target_space_id"`
	}{to.Parent, cmp.Or(to.Space, n.Space)}, "wiki/v2/spaces/%s/nodes/%s/move", n.Space, n.Token)
	return "Moved " + u.nodeLine(n), err
}

const scopeSearch = "search:docs:read"

type searchInput struct {
	Query string `json:"query" jsonschema:"at most 50 characters"`
	paged
}

var highlight = regexp.MustCompile(`</?h[a-z]?>`)

func (u *user) search(in searchInput, wikiOnly bool) (string, error) {
	type hit struct {
		Title   string `json:"title_highlighted"`
		Summary string `json:"summary_highlighted"`
		Meta    struct {
			URL  string
			Type string `json:"doc_types"`
		} `json:"result_meta"`
	}
	query := []rune(in.Query)
	body := struct {
		Query string    `json:"query"`
		Docs  *struct{} `json:"doc_filter,omitempty"`
		Wiki  struct{}  `json:"wiki_filter"`
		Size  int       `json:"page_size"`
		paged
	}{Query: string(query[:min(len(query), 50)]), Size: 20}
	if !wikiOnly {
		body.Docs = &struct{}{}
	}
	hits, next, err := pages(in.PageToken, 1, func(token string) (page[hit], error) {
		body.PageToken = token
		found, err := post[struct {
			page[hit]
			Hits []hit `json:"res_units"`
		}](u, body, "search/v2/doc_wiki/search")
		found.Items = found.Hits
		return found.page, err
	})
	return lines(hits, next, func(h hit) string {
		return text.Line(highlight.ReplaceAllString(fmt.Sprintf("%s [%s] %s %s", h.Title, strings.ToLower(h.Meta.Type), h.Meta.URL, h.Summary), ""), 500)
	}), err
}
