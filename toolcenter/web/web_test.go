package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/parley/parley/toolcenter"
)

func run(t *testing.T, tool toolcenter.Tool, key, value string) string {
	input, _ := json.Marshal(map[string]string{key: value})
	result, err := tool.Run(t.Context(), toolcenter.Call{Input: input})
	if err != nil {
		return "failed: " + err.Error()
	}
	return result.Text
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func fetchPage(t *testing.T, contentType, body string) (page, address string) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	})
	return run(t, Fetch([]string{"127.0.0.1"}), "url", server.URL), server.URL
}

func TestFetchGivesMarkdown(t *testing.T) {
	got, address := fetchPage(t, "text/html", `<title>T</title><script>x()</script><nav>menu</nav><h2>H</h2><p><b>B</b> <a href="/a">L</a>`)
	if want := "# T\n\n## H\n\n**B** [L](" + address + "/a)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFetchReadsCharsets(t *testing.T) {
	long := "<script>" + strings.Repeat(" ", 2000) + "</script>"
	for _, c := range []struct{ charset, contentType, head, text string }{
		{"utf-8", "text/html", long, "你好"},
		{"utf-8", "text/html", `<meta charset="gbk">`, "你好"},
		{"gbk", "text/html; charset=GB2312", "", "你好"},
		{"gbk", "text/html", `<meta http-equiv="Content-Type" content="text/html; charset=gbk">`, "你好"},
		{"gbk", "text/plain", "", "hello 你好"},
		{"big5", "text/html", long + `<meta charset=big5>`, "繁體中文"},
		{"shift_jis", "text/html", `<meta charset="Shift_JIS">`, "こんにちは"},
		{"iso-2022-jp", "text/html", `<meta charset="iso-2022-jp">`, "こんにちは"},
		{"euc-kr", "text/plain; charset=euc-kr", "", "안녕"},
		{"windows-1251", "text/html", `<meta charset="windows-1251">`, "Привет"},
		{"windows-1252", "text/html", "", "café au lait"},
		{"utf-16le", "text/html", "\ufeff", "你好"},
	} {
		encoding, _ := htmlindex.Get(c.charset)
		body, err := encoding.NewEncoder().String(c.head + c.text)
		if got, _ := fetchPage(t, c.contentType, body); got[strings.LastIndex(got, "\n")+1:] != c.text || err != nil {
			t.Errorf("%s as %s: got %q, want %q (%v)", c.charset, c.contentType, got, c.text, err)
		}
	}
}

func TestFetchFollowsMetaRedirectsUnderTheSameRules(t *testing.T) {
	private := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the private server was reached") })
	targets := map[string]string{"/old": "/new", "/ping": "/pong", "/pong": "/ping", "/live": "/live#top", "/out": private.URL}
	site := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if target := targets[r.URL.Path]; target != "" {
			fmt.Fprintf(w, `<meta http-equiv="refresh" content="0;url=%s">`, target)
		}
		fmt.Fprint(w, "at ", r.URL.Path)
	})
	tool := Fetch([]string{site.Listener.Addr().String()})
	for page, want := range map[string]string{
		"/old":  "[redirected to " + site.URL + "/new]\nat /new",
		"/live": "at /live",
		"/ping": "redirects more than 5 times",
		"/out":  "is a private or local address",
	} {
		if got := run(t, tool, "url", site.URL+page); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", page, got, want)
		}
	}
}

func TestFetchNamesOnlyAGuessedEncoding(t *testing.T) {
	for contentType, want := range map[string]string{
		"text/csv":                 "[the encoding was not declared, and is taken to be windows-1252]\nMüller",
		"text/csv; charset=latin1": "Müller",
	} {
		if got, _ := fetchPage(t, contentType, "M\xfcller"); got != want {
			t.Errorf("%s: got %q, want %q", contentType, got, want)
		}
	}
}

func TestFetchIsCapped(t *testing.T) {
	got, _ := fetchPage(t, "text/plain", strings.Repeat("长", maxPageBytes))
	if want := strings.Repeat("长", maxTextBytes/3) + "\n[the page is cut here, at its size limit]"; got != want {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
}

func TestFetchRefusesLocalAddressesUnlessAllowed(t *testing.T) {
	var hits atomic.Int32
	private := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hit ", hits.Add(1)) })
	open := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, private.URL, http.StatusFound) })
	tool := Fetch([]string{open.Listener.Addr().String()})
	for _, address := range []string{private.URL, open.URL, strings.Replace(private.URL, "127.0.0.1", "[::ffff:127.0.0.1]", 1), strings.Replace(private.URL, "127.0.0.1", "localhost", 1)} {
		if got := run(t, tool, "url", address); !strings.Contains(got, "is a private or local address") {
			t.Errorf("%s: got %q", address, got)
		}
	}
	if got := run(t, tool, "url", "file://"+t.TempDir()); got != "failed: only http and https URLs can be fetched" {
		t.Errorf("a file: got %q", got)
	}
	if got := run(t, Fetch([]string{"127.0.0.0/8"}), "url", open.URL); got != "hit 1" {
		t.Errorf("an allowed network: got %q", got)
	}
}

// searchServices answers as each vendor documents, for the key "key" and the query "a&b 中".
func searchServices(t *testing.T) string {
	const query, hit = "a&b 中", `"title":"T &amp; U","url":"https://example.com/"`
	mux := http.NewServeMux()
	mux.HandleFunc("GET /res/v1/web/search", func(w http.ResponseWriter, r *http.Request) {
		if count, _ := strconv.Atoi(r.FormValue("count")); r.Header.Get("X-Subscription-Token") != "key" || r.FormValue("q") != query || count < 1 || count > 20 {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		}
		fmt.Fprint(w, `{"type":"search","query":{"original":"q"},"web":{"type":"search","results":[{`+hit+`,"description":"<strong>found</strong>"}]}}`)
	})
	mux.HandleFunc("POST /search", func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Query string
			Max   int `json:"max_results"`
		}
		if r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&body) != nil || body.Query != query || body.Max > 20 {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			fmt.Fprint(w, `{"query":"q","answer":null,"images":[],"results":[{`+hit+`,"content":"found","score":0.8,"raw_content":null}],"response_time":1.6}`)
		}
	})
	mux.HandleFunc("GET /search", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("format") != "json" || r.FormValue("q") != query {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `{"query":"q","results":[{`+hit+`,"content":"found","engines":["e"]}],"answers":[],"unresponsive_engines":[]}`)
	})
	mux.HandleFunc("GET /html-only/search", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	return serve(t, mux.ServeHTTP).URL
}

func TestSearch(t *testing.T) {
	const found = "1. T & U\nhttps://example.com/\nfound"
	url := searchServices(t)
	for o, want := range map[SearchOptions]string{
		{"brave", url, "key"}:               found,
		{"tavily", url, "key"}:              found,
		{"searxng", url, ""}:                found,
		{"searxng", url + "/search", ""}:    found,
		{"tavily", url, "wrong"}:            "failed: tavily answered 401",
		{"searxng", url + "/html-only", ""}: "failed: SearXNG refused; the owner must add json",
	} {
		if got := run(t, Search(o), "query", "a&b 中"); !strings.HasPrefix(got, want) {
			t.Errorf("%v: got %q, want %q", o, got, want)
		}
	}
}
