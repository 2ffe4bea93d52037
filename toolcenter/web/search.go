package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const maxHits = 8

// SearchOptions name a search service.
type SearchOptions struct {
	// Provider is "searxng", "brave" or "tavily".
	Provider    string
	URL, APIKey string
}

type searchInput struct {
	Query string `json:"query"`
}

// Search returns the web_search tool.
func Search(o SearchOptions) toolcenter.Tool {
	client := outbound.Client("")
	return toolcenter.Typed(toolcenter.Tool{Name: "web_search", Description: "Search the web.", ReadOnly: true, Timeout: webTimeout},
		func(ctx context.Context, _ toolcenter.Call, in searchInput) (toolcenter.Result, error) {
			return o.search(ctx, client, in.Query)
		})
}

func (o SearchOptions) request(ctx context.Context, query string) (req *http.Request, err error) {
	switch o.Provider {
	case "tavily":
		quoted, _ := json.Marshal(query) // a string always can be
		body := fmt.Appendf(nil, `{"query":%s,"max_results":%d}`, quoted, maxHits)
		req, err = http.NewRequestWithContext(ctx, http.MethodPost, o.URL+"/search", bytes.NewReader(body))
		if err == nil {
			req.Header = http.Header{"Authorization": {"Bearer " + o.APIKey}, "Content-Type": {"application/json"}}
		}
	case "brave":
		values := url.Values{"q": {query}, "count": {strconv.Itoa(maxHits)}}
		req, err = http.NewRequestWithContext(ctx, http.MethodGet, o.URL+"/res/v1/web/search?"+values.Encode(), nil)
		if err == nil {
			req.Header = http.Header{"X-Subscription-Token": {o.APIKey}, "Accept": {"application/json"}}
		}
	default:
		values := url.Values{"q": {query}, "format": {"json"}}
		return http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(o.URL, "/search")+"/search?"+values.Encode(), nil)
	}
	return req, err
}

type hit struct{ Title, URL, Content, Description string }

var highlight = regexp.MustCompile(`</?(?:strong|b|em)>`)

func (o SearchOptions) search(ctx context.Context, client *http.Client, query string) (result toolcenter.Result, err error) {
	req, err := o.request(ctx, query)
	if err != nil {
		return result, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return result, errors.New(outbound.Explain(err))
	}
	defer resp.Body.Close()
	var reply struct {
		Results []hit
		Web     struct{ Results []hit }
	}
	switch {
	case resp.StatusCode == http.StatusForbidden && o.Provider == "searxng":
		return result, errors.New("SearXNG refused; the owner must add json to search.formats in its settings.yml")
	case resp.StatusCode != http.StatusOK:
		return result, fmt.Errorf(`%s answered %s; if this lasts, the owner should check "webSearch" in tools.json`, o.Provider, resp.Status)
	case json.NewDecoder(io.LimitReader(resp.Body, maxPageBytes)).Decode(&reply) != nil:
		return result, fmt.Errorf("the reply from %s could not be read", o.Provider)
	}
	clean := func(s string, n int) string {
		return text.Line(html.UnescapeString(highlight.ReplaceAllString(s, "")), n)
	}
	hits := append(reply.Results, reply.Web.Results...)
	var lines []string
	for i, h := range hits[:min(len(hits), maxHits)] {
		lines = append(lines, fmt.Sprintf("%d. %s\n%s\n%s", i+1, clean(h.Title, 200), h.URL, clean(h.Content+h.Description, 600)))
	}
	return toolcenter.Result{Text: cmp.Or(strings.Join(lines, "\n\n"), "Nothing was found.")}, nil
}
