package feishutest

import (
	"mime"
	"net/url"
	"os"
	"strings"
)

// JournalVariable names a file to which every fake in the process adds each API
// request as a line of JSON, for an outside judge to read.
const JournalVariable = "FEISHUTEST_JOURNAL"

// An Entry is a line of the journal.
type Entry struct {
	// Route is the fake's own pattern for the request.
	Route  string     `json:"route"`
	Method string     `json:"method"`
	Path   string     `json:"path"`
	Query  url.Values `json:"query"`
	// Body is empty for an upload.
	Body   string `json:"body"`
	AsUser bool   `json:"asUser"`
}

// Routes lists the patterns of the API requests that the fake serves.
func (s *Server) Routes() []string { return s.routes }

func journal(r *request) {
	path := os.Getenv(JournalVariable)
	if path == "" {
		return
	}
	entry := Entry{Route: r.Pattern, Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.Query(), AsUser: strings.HasPrefix(bearer(r), "u-")}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "multipart/form-data" {
		entry.Body = string(r.body)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	if _, err := file.WriteString(toJSON(entry) + "\n"); err != nil {
		panic(err)
	}
}
