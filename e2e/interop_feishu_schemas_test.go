//go:build interop

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
)

// larkGaps are the findings that come of what lark-mcp leaves out.
var larkGaps = []string{
	// It has no calls that carry a file.
	"GET drive/v1/files/{token}/download: no schema",
	"GET im/v1/messages/{id}/resources/{key}: no schema",
	"POST drive/v1/files/upload_all: no schema",
	"POST im/v1/files: no schema",
	"POST im/v1/images: no schema",
	// Nor those of Feishu's older APIs, nor the long connection's.
	"GET bot/v3/info: no schema",
	"GET search/v1/user: no schema",
	"GET sheets/v2/spreadsheets/{token}/values/{range}: no schema",
	"POST sheets/v2/spreadsheets/{token}/values_append: no schema",
	"PUT sheets/v2/spreadsheets/{token}/values: no schema",
	"POST /callback/ws/endpoint: no schema",
	// These are in Feishu's Go SDK.
	"POST search/v2/doc_wiki/search: no schema",
	"GET im/v1/messages/{id}: query.card_msg_content_type is unknown",
	"GET im/v1/messages/{id}: query.with_sender_name is unknown",
}

// judgeByLark returns what lark-mcp's schemas have against a journal's requests.
func (w *world) judgeByLark(journal string) []string {
	w.Helper()
	judge := exec.CommandContext(w.Context(), w.installed("conda/bin/node"), "testdata/lark-judge.js",
		w.installed("node_modules/@larksuiteoapi/lark-mcp/dist/mcp-tool/tools"), journal)
	judge.Env = w.env
	out, err := judge.CombinedOutput()
	if err != nil {
		w.Fatalf("the judge failed: %v\n%s", err, out)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// feishuTraffic runs the tests that talk to Feishu again, and returns their journal.
func (w *world) feishuTraffic() (journal string, entries []feishutest.Entry) {
	w.Helper()
	journal = filepath.Join(w.home, "journal")
	tests := exec.CommandContext(w.Context(), os.Args[0], "-test.run", "^Test(Feishu|EachFeishu|Doctor)|^TestChat/(?i)feishu", "-test.parallel", "4")
	tests.Env = append(os.Environ(), feishutest.JournalVariable+"="+journal)
	if out, err := tests.CombinedOutput(); err != nil {
		w.Errorf("the tests failed: %v\n%s", err, out)
	}
	data, err := os.ReadFile(journal)
	w.must(err)
	for line := range strings.Lines(string(data)) {
		var entry feishutest.Entry
		w.must(json.Unmarshal([]byte(line), &entry))
		entries = append(entries, entry)
	}
	return journal, entries
}

func TestInteropFeishuRequestsFitLarksSchemas(t *testing.T) {
	w := newWorld(t)
	w.installed("node_modules/@larksuiteoapi/lark-mcp")
	journal, entries := w.feishuTraffic()
	sample := func(route string) feishutest.Entry {
		i := slices.IndexFunc(entries, func(e feishutest.Entry) bool { return e.Route == route })
		if i < 0 {
			w.Fatalf("no test sent %s, so it was not judged", route)
		}
		return entries[i]
	}
	for _, route := range w.feishu.Routes() { // so no kind of request is left to other tests
		sample(route)
	}
	equal(w, "findings", "\n"+strings.Join(w.judgeByLark(journal), "\n"), "\n"+strings.Join(slices.Sorted(slices.Values(larkGaps)), "\n"))
	t.Logf("%d requests on %d routes", len(entries), len(w.feishu.Routes()))

	var planted string
	mistakes := map[string]func(*feishutest.Entry){
		"body.uid is unknown":            func(e *feishutest.Entry) { e.Body = `{"receive_id":"a","msg_type":"text","content":"{}","uid":"1"}` },
		"body.content is wrong":          func(e *feishutest.Entry) { e.Body = `{"receive_id":"a","msg_type":"text","content":{}}` },
		"body.receive_id is wrong":       func(e *feishutest.Entry) { e.Body = `{"msg_type":"text","content":"{}"}` },
		"query.receive_id_type is wrong": func(e *feishutest.Entry) { e.Query = map[string][]string{"receive_id_type": {"chat"}} },
		"takes no user token":            func(e *feishutest.Entry) { e.AsUser = true },
		"no schema":                      func(e *feishutest.Entry) { e.Path += "s" },
	}
	for _, plant := range mistakes {
		entry := sample("POST /open-apis/im/v1/messages")
		plant(&entry)
		planted += toJSON(entry) + "\n"
	}
	w.write("planted", planted)
	findings := strings.Join(w.judgeByLark(filepath.Join(w.dir, "planted")), "\n")
	for finding := range mistakes {
		w.contains(findings, "POST im/v1/messages: "+finding)
	}
}
