// Package web has the tools that read and search the web. It touches only the network: a model's addresses
// through netguard, and the operator's search service through outbound.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/internal/transport/netguard"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	maxFileBytes = 20 << 20
	maxPageBytes = 4 << 20
	maxTextBytes = 512 << 10
	// maxRefreshes bounds the redirects by meta tag. The client bounds those by status.
	maxRefreshes = 5
	webTimeout   = 45 * time.Second
)

type fetchInput struct {
	URL string `json:"url"`
}

// Fetch returns the web_fetch tool. allow lists the private addresses that it may reach.
func Fetch(allow []string) toolcenter.Tool {
	client := &http.Client{Transport: netguard.Transport(allow)}
	return toolcenter.Typed(toolcenter.Tool{Name: "web_fetch", Description: "Get a web page or document as Markdown.", ReadOnly: true, Timeout: webTimeout},
		func(ctx context.Context, _ toolcenter.Call, in fetchInput) (toolcenter.Result, error) {
			return fetch(ctx, client, in.URL)
		})
}

func fetch(ctx context.Context, client *http.Client, address string) (toolcenter.Result, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	redirected := ""
	for range maxRefreshes + 1 {
		got, err := get(ctx, client, address)
		if err != nil {
			return toolcenter.Result{}, err
		}
		page, err := document.Read(ctx, got.Source)
		if page.Redirect == nil || got.failure != "" {
			result, err := got.result(page, err)
			result.Text = redirected + result.Text
			return result, err
		}
		address = page.Redirect.String()
		redirected = "[redirected to " + text.Line(address, 500) + "]\n"
	}
	return toolcenter.Result{}, fmt.Errorf("the page redirects more than %d times", maxRefreshes)
}

// A download is a server's answer.
type download struct {
	document.Source
	// failure is the status, if it is not one of success.
	failure string
	isFile  bool
	cut     bool
}

func get(ctx context.Context, client *http.Client, address string) (d download, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return d, errors.New("only http and https URLs can be fetched")
	}
	req.Header.Set("User-Agent", "Mozilla/5.0 (compatible; Parley/"+version.String()+")")
	req.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
	resp, err := client.Do(req)
	if refusal := new(netguard.Refusal); errors.As(err, refusal) {
		return d, refusal
	} else if err != nil {
		return d, errors.New(outbound.Explain(err))
	}
	defer resp.Body.Close()
	d.Data, err = io.ReadAll(io.LimitReader(resp.Body, maxFileBytes+1))
	if err != nil {
		return d, errors.New(outbound.Explain(err))
	}
	d.URL = resp.Request.URL
	d.Type = cmp.Or(resp.Header.Get("Content-Type"), strings.TrimSuffix(http.DetectContentType(d.Data), "; charset=utf-8"))
	d.isFile = document.IsFile(d.Data)
	if resp.StatusCode/100 != 2 {
		d.failure = resp.Status
	}
	if d.isFile && len(d.Data) > maxFileBytes {
		return d, d.tooBig(maxFileBytes)
	}
	if !d.isFile && len(d.Data) > maxPageBytes {
		d.Data = []byte(text.Head(string(d.Data), maxPageBytes))
		d.cut = true
	}
	return d, nil
}

func (d download) kind() string {
	kind, _, _ := mime.ParseMediaType(d.Type) // a bad one names nothing
	return kind
}

func (d download) tooBig(limit int) error {
	return fmt.Errorf("this is a file (%s) over the limit of %s", d.kind(), text.Size(limit))
}

// result words what was read of a download. A file comes with it, to be kept or sent on.
func (d download) result(page document.Text, unread error) (toolcenter.Result, error) {
	file := []toolcenter.Media{{Type: d.kind(), URI: path.Base(d.URL.Path), Data: d.Data}}
	switch {
	case d.failure != "":
		return toolcenter.Result{Text: "The server answered " + d.failure + ".\n" + text.Clip(page.Body, 1000), IsError: true}, nil
	case errors.Is(unread, document.ErrKind) && d.cut:
		return toolcenter.Result{}, d.tooBig(maxPageBytes)
	case errors.Is(unread, document.ErrKind):
		return toolcenter.Result{Text: "This is a file, not a page.", Media: file}, nil
	case unread != nil && d.isFile:
		return toolcenter.Result{Text: "This file could not be read: " + unread.Error() + ".", Media: file}, nil
	case unread != nil:
		return toolcenter.Result{}, fmt.Errorf("the page cannot be read: %w", unread)
	}
	body := page.Body
	if len(body) > maxTextBytes || d.cut {
		body = text.Head(body, maxTextBytes) + "\n[the page is cut here, at its size limit]"
	}
	if d.isFile {
		return toolcenter.Result{Text: page.Noted(body), Media: file}, nil
	}
	return toolcenter.Result{Text: page.Noted(cmp.Or(body, "The page has no text; it may need JavaScript."))}, nil
}
