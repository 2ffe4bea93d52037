package e2e

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// A visitor uses the console over plain HTTP, with a cookie jar.
type visitor struct {
	*world
	client *http.Client
	header http.Header
}

func (w *world) visitor() visitor {
	jar, err := cookiejar.New(nil)
	w.must(err)
	return visitor{w, &http.Client{Jar: jar, Timeout: patience}, http.Header{}}
}

func (w *world) operatorVisit() visitor {
	v := w.visitor()
	v.get(200, w.consoleLink())
	return v
}

// consoleLink returns the path and query of a new sign-in link.
func (w *world) consoleLink() string {
	link, err := url.Parse(w.run("console"))
	w.must(err)
	return link.RequestURI()
}

func (v visitor) open(status int, method, path, body string) *http.Response {
	v.Helper()
	req, err := http.NewRequestWithContext(v.Context(), method, fmt.Sprintf("http://127.0.0.1:%d%s", v.webPort, path), strings.NewReader(body))
	v.must(err)
	req.Header = v.header.Clone()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := v.client.Do(req)
	v.must(err)
	if resp.StatusCode != status {
		page, _ := io.ReadAll(resp.Body)
		v.Fatalf("%s %s: got %d, want %d:\n%s", method, path, resp.StatusCode, status, page)
	}
	return resp
}

func (v visitor) fetch(status int, method, path, body string) string {
	v.Helper()
	resp := v.open(status, method, path, body)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	v.must(err)
	return string(page)
}

func (v visitor) get(status int, path string) string {
	v.Helper()
	return v.fetch(status, "GET", path, "")
}

// post sends pairs of a name and a value.
func (v visitor) post(status int, path string, pairs ...string) string {
	v.Helper()
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Add(pairs[i], pairs[i+1])
	}
	return v.fetch(status, "POST", path, form.Encode())
}

// find returns the unescaped first group of a pattern in a page.
func (v visitor) find(path, pattern string) string {
	v.Helper()
	page := v.get(200, path)
	m := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if m == nil {
		v.Fatalf("%s is not in:\n%s", pattern, page)
	}
	return html.UnescapeString(m[1])
}

func (v visitor) version(path string) string { return v.find(path, `name="version" value="(.*?)"`) }

// watch returns the chat's events up to the line that holds the text.
func (v visitor) watch(text string) (seen string) {
	v.Helper()
	resp := v.open(200, "GET", "/events?chat", "")
	defer resp.Body.Close()
	for lines := bufio.NewScanner(resp.Body); !strings.Contains(seen, text) && lines.Scan(); {
		seen += lines.Text() + "\n"
	}
	v.contains(seen, text)
	return seen
}

var ownersPages = []string{"/servers", "/server?name=toy", "/assistants", "/models", "/bots", "/conversations", "/people"}

func TestConsoleLinksWorkOnce(t *testing.T) {
	w := newWorld(t)
	w.set("web", obj{"publicUrl": "http://parley.example"})
	w.save()
	w.contains(w.fails("console"), "not running")
	w.start()
	w.contains(w.run("console"), "http://parley.example/login?code=")
	link, first, second := w.consoleLink(), w.visitor(), w.visitor()
	first.get(401, "/")
	w.contains(first.get(200, link), "<h1>Overview</h1>")
	w.contains(second.get(401, link), "has been used")
	second.get(401, "/people")
	first.post(200, "/logout")
	first.get(401, "/")
}

func TestConsoleGivesMembersOnlyChatUntilRevoked(t *testing.T) {
	w := newWorld(t).start()
	v := w.visitor()
	v.post(401, "/login", "token", "wrong")
	w.lacks(v.post(200, "/login", "token", w.token("mei", "member")), "/people", "/servers")
	for _, path := range append(ownersPages, "/conversation?name=x", "/conversation/export?name=x") {
		v.get(403, path)
	}
	for _, path := range []string{"/connectors", "/model", "/models", "/bots", "/servers", "/server", "/assistants", "/people"} {
		v.post(403, path)
	}
	v.post(204, "/chat/send", "text", "pears")
	v.watch("echo: pears")
	w.lacks(w.operatorVisit().watch("Nothing has been said"), "pears")

	events := v.open(200, "GET", "/events?chat", "")
	defer events.Body.Close()
	w.run("token", "revoke", "mei")
	_, err := io.ReadAll(events.Body)
	w.must(err)
	v.get(401, "/chat")
	v.post(401, "/chat/send", "text", "more")
}

func TestConsoleRefusesPostsFromOtherOrigins(t *testing.T) {
	w := newWorld(t).start()
	v := w.operatorVisit()
	for _, header := range []http.Header{{"Origin": {"http://other.example"}}, {"Origin": {"http://127.0.0.1:1"}}, {"Sec-Fetch-Site": {"same-site"}}} {
		v.header = header
		v.post(403, "/people", "action", "token", "id", "planted", "role", "owner")
	}
	w.lacks(w.run("token", "list"), "planted")
}

func TestConsoleShowsMarkupAsText(t *testing.T) {
	const markup = `<script>x()</script> <img src=/a.png> ![b](http://127.0.0.1:1/b.png) [c](javascript:x()) [d](http://127.0.0.1:1/"onclick="x())` +
		"\n\n| <img src=e> |\n|---|\n| <script> |\n\n```\"><img src=f>\ncode\n```\n\nthe end"
	w := newWorld(t)
	w.writeServers(obj{"toy": obj{"command": "/bin/sh", "args": []string{"-c", "echo '<img src=g>' >&2"}}})
	v := w.start().operatorVisit()
	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: markup + " of the answer"} })
	v.post(204, "/chat/send", "text", markup)
	pages := []string{v.watch("the end of the answer"), v.post(200, "/server", "name", "toy", "action", "test"),
		v.post(200, "/assistants", "name", "default", "prompt", "</textarea>"+markup), v.get(200, v.find("/conversations", `href="(/conversation\?.*?)"`))}
	for _, page := range pages {
		w.contains(page, "&lt;img src=")
		w.lacks(strings.ReplaceAll(page, `<img src="/static/icon.svg"`, ""), "<img", "<script>", `href="javascript`, `"onclick`)
	}
}

func TestConsolePagesHoldNoSecret(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "DB_TOKEN=envCanaryValue", "FROM_ENV=plainCanaryValue", "IN_ARGS=argCanaryValue")
	w.write("config/toy.env", "DSN=dotCanaryValue\n")
	w.writeServers(obj{
		"toy": obj{"command": "/bin/sh", "args": []string{"-c", `echo no such folder $ROOT $API_KEY $OTHER $PLAIN $OWN $DSN "$@" >&2`, "sh",
			"--token", "flagCanaryValue", "--api-key=joinedCanaryValue", "-s", "shortCanaryValue", "postgres://me:urlCanaryValue@127.0.0.1:1/db",
			"${IN_ARGS}", "b4r3CanaryValue9x"}, "envFile": "toy.env",
			"env": obj{"API_KEY": "fileCanaryValue", "OTHER": "${DB_TOKEN}", "PLAIN": "${FROM_ENV}", "OWN": "ownCanaryValue", "ROOT": "/srv/shared"}},
		"remote": obj{"url": "http://127.0.0.1:1/p4thCanaryValue9x/mcp?key=queryCanaryValue", "headers": obj{"Authorization": "Bearer headerCanaryValue"}},
	})
	w.start().token("laptop", "member")
	v := w.operatorVisit()
	v.post(200, "/server", "name", "toy", "action", "test")
	v.post(200, "/server", "name", "remote", "action", "test")
	for _, path := range append(ownersPages, "/", "/chat", "/server?name=toy", "/server?name=remote") {
		w.lacks(v.get(200, path), append(w.secrets(), "CanaryValue")...)
	}
	w.contains(v.get(200, "/server?name=toy"), "no such folder /srv/shared [redacted]")
}

func TestConsoleEditsKeepTheFilesAsTheyAre(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "DB_TOKEN=envCanaryValue")
	w.write("config/mcp.json", `{"mcpServers": {
  // above
  "toy": {
    "command": "/bin/true", // inside
    "args": ["old"],
    "cwd": "/",
    "env": {"API_KEY": "fileCanaryValue", /* deeper */ "OTHER": "${DB_TOKEN}"}
  }
}}`)
	v := w.start().operatorVisit()
	const page = "/server?name=toy"
	version, entry := v.version(page), v.find(page, `(?s)<textarea.*?>(.*?)</textarea>`)
	v.post(200, "/server", "name", "toy", "version", version, "json", strings.NewReplacer("old", "new", `"cwd": "/",`, "").Replace(entry))
	w.contains(w.read("config/mcp.json"), "// above", "// inside", "/* deeper */", `"new"`, "fileCanaryValue", "${DB_TOKEN}")
	v.post(409, "/server", "name", "toy", "version", version, "json", entry)
	v.post(409, "/server", "name", "toy", "version", version, "action", "remove")
	w.contains(w.read("config/mcp.json"), `"new"`)
	w.lacks(w.read("config/mcp.json"), "cwd")

	version = v.version("/assistants")
	w.reconfigure("agent.json", "// mine\n"+toJSON(obj{"models": w.agent["models"], "assistants": obj{"default": obj{"prompt": "Use ${DB_TOKEN}"}}}))
	v.post(409, "/assistants", "name", "default", "version", version, "prompt", "stale")
	prompt := v.find("/assistants", `(?s)<textarea.*?>(.*?)</textarea>`)
	v.post(200, "/assistants", "name", "default", "version", v.version("/assistants"), "prompt", prompt+" well")
	w.contains(w.read("config/agent.json"), "// mine", "Use ${DB_TOKEN} well")

	w.reconfigure("connectors.json", "// ours\n"+toJSON(w.connectors))
	v.post(200, "/connectors", "path", "mcpAsk", "on", "false", "version", v.version("/"))
	w.contains(w.read("config/connectors.json"), "// ours", `"enabled":false`)
}

func TestConsoleLetsAnOwnerApproveAndReadAConversation(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("approve"))
	v, member := w.start().operatorVisit(), w.telegramChat(tgMember)
	events := v.open(200, "GET", "/events", "")
	defer events.Body.Close()
	member.say(writeApples)
	v.post(204, "/chat/command", "command", "/approve "+questionID(w, v.watch("/approve ")))
	member.await("got: Wrote")
	equal(w, "the file", w.memberFile("a"), "apples")

	member.say("/new")
	const query = "?name=telegram__4242.2"
	w.eventually("the boundary to show", func() bool { return strings.Contains(v.get(200, "/conversation"+query), "New conversation") })
	equal(w, "the export", v.get(200, "/conversation/export"+query), w.read("sessions/telegram__4242.2.jsonl"))
	v.get(400, "/conversation/export?name=../config/agent")
}
