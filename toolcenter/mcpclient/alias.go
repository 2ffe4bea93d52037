package mcpclient

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// An alias shows the SDK's discovery an operator's own host under a public HTTPS
// name. The SDK refuses private addresses and plain HTTP, which is right
// for addresses that a stranger's server names, but this host is in mcp.json.
type alias struct {
	host string
	real *regexp.Regexp // nil if the host needs no alias
	base http.RoundTripper
}

var aliased = regexp.MustCompile(`https(://|%3A%2F%2F)(https?)-(\d*)\.operator\.invalid`)

func newAlias(endpoint *url.URL, base http.RoundTripper) alias {
	a := alias{host: strings.TrimSuffix(endpoint.Host, ":"+endpoint.Port()), base: base}
	if !isLoopback(endpoint.Hostname()) && (net.ParseIP(endpoint.Hostname()) != nil || endpoint.Scheme == "http") {
		a.real = regexp.MustCompile(`(https?):\\?/\\?/` + regexp.QuoteMeta(a.host) + `(?::(\d+))?([/\\"?]|$)`)
	}
	return a
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (a alias) hide(s string) string {
	if a.real == nil {
		return s
	}
	return a.real.ReplaceAllString(s, "https://$1-$2.operator.invalid$3")
}

func (a alias) reveal(s string) string {
	return aliased.ReplaceAllStringFunc(s, func(match string) string {
		parts := aliased.FindStringSubmatch(match)
		origin := strings.TrimSuffix(parts[2]+"://"+a.host+":"+parts[3], ":")
		if parts[1] != "://" {
			return url.QueryEscape(origin)
		}
		return origin
	})
}

func (a alias) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(cmp.Or[io.ReadCloser](req.Body, http.NoBody))
	if err != nil {
		return nil, err
	}
	out, err := http.NewRequestWithContext(req.Context(), req.Method, a.reveal(req.URL.String()), strings.NewReader(a.reveal(string(body))))
	if err != nil {
		return nil, err
	}
	out.Header = req.Header
	resp, err := a.base.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	resp.Body = io.NopCloser(bytes.NewBufferString(a.hide(string(body))))
	resp.ContentLength = -1
	return resp, err
}
