package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func (v visitor) entryOf(server string) string {
	v.Helper()
	return v.find("/server?name="+server, `(?s)<textarea.*?>(.*?)</textarea>`)
}

// savedServer returns an entry of mcp.json, on one line and with its keys in order.
func (w *world) savedServer(name string) string {
	w.Helper()
	var file struct{ MCPServers obj }
	w.must(json.Unmarshal([]byte(w.read("config/mcp.json")), &file))
	return toJSON(file.MCPServers[name])
}

func TestConsoleNeverStoresAPlaceholder(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{"remote": obj{"url": "http://127.0.0.1:1/mcp", "headers": obj{"Authorization": `a "key" \ <1>`}}})
	v := w.start().operatorVisit()
	entry := v.entryOf("remote")
	for _, spoilt := range []string{"(hidden value 2)", "(hidden value 1", "hidden value 1", "(Hidden Value 1)", "(hidden value)"} {
		v.post(400, "/server", "name", "remote", "json", strings.Replace(entry, "(hidden value 1)", spoilt, 1))
	}
	v.post(400, "/servers", "json", `{"copy": `+entry+`}`)
	v.post(400, "/servers", "name", "copy", "kind", "url", "target", "http://127.0.0.1:1/mcp", "values", "X-Key: (hidden value 1)")
	v.post(200, "/server", "name", "remote", "json", strings.Replace(entry, "(hidden", "Bearer (hidden", 1))
	w.contains(w.savedServer("remote"), toJSON(`Bearer a "key" \ <1>`))
	w.lacks(w.read("config/mcp.json"), "idden", "copy")
}

func TestConsoleShowsOnlyAServersOutline(t *testing.T) {
	w := newWorld(t)
	servers := obj{
		"json":    obj{"command": "/bin/echo", "args": []string{"--config", `{"apiKey":"canaryinjson"}`}},
		"options": obj{"command": "/bin/sh", "args": []string{"-c", `echo "$@" $PIN >&2`, "sh", "-e", "DB_PASS=canaryinpair", "--header", "X-Auth: canaryinheader", "-pcanaryjoined"}, "env": obj{"PIN": 73737373737}},
		"parts":   obj{"command": "/bin/sh", "args": []string{"-c", `echo "${1#*=}" "${2#*: }" >&2`, "sh", "DB_PASS=canaryinpair", "X-Auth: canaryinheader"}},
		"prefix":  obj{"command": "KEY=canarybefore /bin/true"},
		"line":    obj{"command": "/bin/false --key canaryinline"},
		"path":    obj{"url": "http://127.0.0.1:1/canaryinpath/mcp?k=canaryinquery"},
		"user":    obj{"url": "http://me:canaryasuser@127.0.0.1:1/mcp"},
		"invalid": obj{"url": "canarynoscheme", "headers": "canarynoobject"},
	}
	w.writeServers(servers)
	v := w.start().operatorVisit()
	v.header.Set("Parley-Script", "1")
	for name := range servers {
		before, status := w.savedServer(name), 200
		if name == "invalid" {
			status = 400
		}
		entry := v.entryOf(name)
		shown := v.post(status, "/server", "name", name, "action", "test", "json", entry) + v.post(status, "/server", "name", name, "json", entry)
		w.lacks(shown+v.get(200, "/server?name="+name)+v.get(200, "/servers")+v.get(200, "/"), "canary", "73737373737")
		equal(w, name+", saved as it was shown", strings.ReplaceAll(w.savedServer(name), `"73737373737"`, "73737373737"), before)
	}
}

func TestConsoleReadsAServersFormAsAShellWould(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{})
	v := w.start().operatorVisit()
	v.post(200, "/servers", "name", "files", "target", `MODE=ro /bin/true --root="/tmp/My Files" 'a b' c\ d`,
		"values", "NAME=\"two words\"\r\n\r\n# a remark\r\nexport TOKEN=a=b#c # whose\r\nexport\tTAB='x' # why\r\n")
	equal(w, "the entry", w.savedServer("files"),
		`{"args":["--root=/tmp/My Files","a b","c d"],"command":"/bin/true","env":{"MODE":"ro","NAME":"two words","TAB":"x","TOKEN":"a=b#c"}}`)
	v.post(200, "/servers", "name", "lines", "target", "/bin/true \\\n  --all")
	equal(w, "a continued line", w.savedServer("lines"), `{"args":["--all"],"command":"/bin/true"}`)
	w.contains(v.post(400, "/servers", "name", "bad", "target", "/bin/true", "values", "A=1\nLONELY"), "line 2")
	w.contains(v.post(400, "/servers", "name", "bad", "target", `/bin/true "open`), "not closed")
	duplicate := v.post(400, "/servers", "name", "files", "target", "/bin/false")
	w.contains(duplicate, "files")
	w.lacks(duplicate, "--replace")
}

func TestConsoleKeepsATypedPromptAsText(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "MY_SECRET=envCanaryValue")
	v, member := w.start().operatorVisit(), w.telegramChat(tgMember)
	for _, prompt := range []string{"Hello ${name}, ${MY_SECRET}", "${MY_SECRET}", "$${MY_SECRET} ${env:MY_SECRET} ${MY_SECRET:-x} $MY_SECRET ${"} {
		for range 2 {
			v.post(200, "/assistants", "name", "default", "prompt", prompt)
			equal(w, "the form", v.find("/assistants", `(?s)<textarea.*?>(.*?)</textarea>`), prompt)
		}
		member.ask("hello")
		w.contains(w.lastRequest().System, prompt)
	}
}

func TestConsoleManagesModels(t *testing.T) {
	w := newWorld(t).start()
	w.reconfigure("agent.json", "// mine\n"+toJSON(w.agent))
	v := w.operatorVisit()
	send := func(status int, pairs ...string) string {
		return v.post(status, "/models", append(pairs, "name", "spare", "provider", "openai", "baseUrl", w.model.URL+"/v1", "model", "fake")...)
	}
	w.contains(send(400, "new", "", "apiKey", "wrong"), "Nothing was saved")
	w.contains(send(200, "new", "", "apiKey", modeltest.Key, "action", "test"), "The model answers")
	w.lacks(w.read("config/agent.json"), "spare")
	w.lacks(send(200, "new", "", "apiKey", modeltest.Key), modeltest.Key)
	w.contains(send(400, "new", "", "apiKey", modeltest.Key), "already")
	w.contains(send(400, "contextTokens", "many", "anyway", "on"), "contextTokens")
	send(200, "model", "larger", "contextTokens", "64000")
	w.contains(w.read("config/agent.json"), "larger", "64000")
	equal(w, "keys", strings.Count(w.read("config/agent.json"), modeltest.Key), 2)
	send(409, "version", "stale")

	v.post(200, "/assistants", "name", "default", "models", "spare")
	w.telegramChat(tgMember).ask("hello")
	w.contains(string(w.lastRequest().Body), `"larger"`)
	w.contains(send(400, "action", "remove"), "default")
	v.post(200, "/assistants", "name", "default")
	send(200, "action", "remove")
	w.lacks(w.read("config/agent.json"), "spare")
	w.contains(w.read("config/agent.json"), "// mine")

	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Status: 401} })
	w.telegramChat(tgMember).ask("and now?")
	w.eventually("the model's health", func() bool { return strings.Contains(v.get(200, "/models"), "Failed calls in a row") })
}

func TestConsoleManagesBots(t *testing.T) {
	w := newWorld(t).start()
	w.reconfigure("connectors.json", "// ours\n"+toJSON(w.connectors))
	second := telegramtest.New(5151)
	defer second.Close()
	v := w.operatorVisit()
	send := func(status int, pairs ...string) string {
		return v.post(status, "/bots", append(pairs, "platform", "telegram", "apiUrl", second.URL, "owners", "7, 8")...)
	}
	w.contains(send(400, "new", "", "botToken", "5151:wrong"), "Nothing was saved")
	w.contains(send(200, "new", "", "botToken", second.Token, "action", "test"), "The platform knows it")
	w.lacks(w.read("config/connectors.json"), "5151:")
	w.lacks(send(200, "new", "", "botToken", second.Token), w.secrets()...)
	w.eventually("the bot to run", func() bool { return strings.Contains(w.run("status"), "telegram:5151") })
	send(400, "new", "", "botToken", second.Token)

	v.post(200, "/assistants", "action", "add", "name", "translator")
	send(200, "path", "telegram/1", "assistant", "translator")
	w.contains(w.read("config/connectors.json"), second.Token, "translator")
	w.contains(v.post(400, "/assistants", "action", "remove", "name", "translator"), "telegram:5151")

	w.telegramChat(tgMember).ask("hello")
	for _, path := range []string{"telegram/0", "telegram/1"} {
		v.post(200, "/connectors", "path", path, "on", "false")
	}
	w.contains(v.get(200, "/"), `"Telegram 4242"`, `"Telegram 5151"`)
	role := func() string { return v.find("/people", `(?s)value="telegram:2".*?value="(\w+)" selected`) }
	equal(w, "the role, while the bot is off", role(), "member")
	v.post(200, "/people", "action", "role", "id", "telegram:2", "role", "owner")
	equal(w, "the changed role", role(), "owner")

	send(200, "path", "telegram/1", "action", "remove")
	w.lacks(w.read("config/connectors.json"), second.Token)
	w.contains(w.read("config/connectors.json"), "// ours", w.telegram.Token)
}

func TestConsoleFindsConversations(t *testing.T) {
	w := newWorld(t).start()
	v, member := w.operatorVisit(), w.telegramChat(tgMember)
	member.ask("apples")
	w.telegramChat(tgOwner).ask("plums")
	v.post(204, "/chat/send", "text", "quinces")
	v.watch("echo: quinces")
	member.ask("pears")
	lists := func(query, want string) {
		w.Helper()
		w.eventually(query+" to list "+want, func() bool {
			var found []string
			for _, preview := range regexp.MustCompile(`<p class="hint">[^<]*?(\w+)</p>`).FindAllStringSubmatch(v.get(200, "/conversations?"+query), -1) {
				found = append(found, preview[1])
			}
			return strings.Join(found, " ") == want
		})
	}
	lists("", "pears quinces plums")
	lists("q=APPLES", "apples")
	lists("q=cherries", "")
	lists("channel=telegram", "pears plums")
	lists("channel=web&q=plums", "")
	lists("person="+v.find("/conversations", `<option value="([^"]+)">[^<]*2</option>`), "pears")
}

func TestConsoleAsksWhoseAReusedTokenNameIs(t *testing.T) {
	w := newWorld(t).start()
	owner := w.operatorVisit()
	holder := func(pairs ...string) visitor {
		page := owner.post(200, "/people", append(pairs, "action", "token", "id", "laptop", "role", "member")...)
		v := w.visitor()
		v.post(200, "/login", "token", regexp.MustCompile(`<code>(.*?)</code>`).FindStringSubmatch(page)[1])
		return v
	}
	first := holder()
	first.post(204, "/chat/send", "text", "pears")
	first.watch("echo: pears")
	owner.post(200, "/people", "action", "revoke", "id", "laptop")
	w.contains(owner.post(200, "/people", "action", "token", "id", "laptop", "role", "member"), "the same person?")
	w.contains(holder("person", "same").get(200, "/chat"), "pears")
	owner.post(200, "/people", "action", "revoke", "id", "laptop")
	w.lacks(holder("person", "new").get(200, "/chat"), "pears")
}
