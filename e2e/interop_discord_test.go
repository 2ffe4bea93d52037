//go:build interop

package e2e

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	discordtest "github.com/parley/parley/internal/fake/discord"
)

// The judge of our requests is discord-api-spec, which is made from Discord's OpenAPI file. Its types
// know the routes, and the keys of queries and bodies. Its schemas know the bounds. Neither covers the gateway.

const discordPreamble = `import type { Paths } from "discord-api-spec"; ` +
	`declare function call<P extends keyof Paths, M extends keyof Paths[P]>(path: P, method: M, ` +
	`query: Paths[P][M] extends { parameters: { query?: infer Q } } ? Q | undefined : never, ` +
	`body: Paths[P][M] extends { requestBody?: infer B } ? B | undefined : never): void;`

// discordSchemas names the schema of each route's body.
var discordSchemas = map[string]string{
	discordSend:                "MessageCreateRequest",
	discordEdit:                "MessageEditRequestPartial",
	"POST /users/@me/channels": "CreatePrivateChannelRequest",
	"PUT /applications/{application_id}/commands":                      "ApplicationCommandUpdateRequest",
	"POST /webhooks/{webhook_id}/{webhook_token}":                      "IncomingWebhookRequestPartial",
	"POST /interactions/{interaction_id}/{interaction_token}/callback": "CreateMessageInteractionCallbackRequest",
}

const discordJudge = `import * as spec from "discord-api-spec/zod";
for (const [name, body] of %s) {
  const schema = spec[JSON.parse(body).type === 6 ? "UpdateMessageInteractionCallbackRequestSchema" : name + "Schema"];
  const issues = [JSON.parse(body)].flat().flatMap(one => schema.safeParse(one).error?.issues ?? []);
  if (issues.length) console.log(body, JSON.stringify(issues));
}`

func discordRequestLine(c discordtest.Call) string {
	method, path, _ := strings.Cut(c.Route, " ")
	query, body := "undefined", "undefined"
	if values, _ := url.ParseQuery(c.Query); len(values) > 0 {
		query = ""
		for _, name := range slices.Sorted(maps.Keys(values)) {
			format := "%s:%q,"
			if name == "limit" { // a query gives no types
				format = "%s:%s,"
			}
			query += fmt.Sprintf(format, name, values.Get(name))
		}
		query = "{" + query + "}"
	}
	if c.Body != "" {
		body = c.Body
	}
	return fmt.Sprintf("call(%q, %q, %s, %s);", path, strings.ToLower(method), query, body)
}

// outOfBounds returns a line for each body that its schema refuses. It needs the link that typeErrors makes.
func (w *world) outOfBounds(calls []discordtest.Call) string {
	var bodies [][2]string
	for _, c := range calls {
		if c.Body != "" {
			bodies = append(bodies, [2]string{discordSchemas[c.Route], c.Body})
		}
	}
	script := filepath.Join(w.home, "judge.mjs")
	w.must(os.WriteFile(script, fmt.Appendf(nil, discordJudge, toJSON(bodies)), 0o600))
	node := exec.CommandContext(w.Context(), w.installed("conda/bin/node"), script)
	node.Env = []string{"HOME=" + w.home}
	out, err := node.CombinedOutput()
	if err != nil {
		w.Fatalf("node: %v\n%s", err, out)
	}
	return string(out)
}

// useAllOfDiscord has the bot make each call that it can.
func (d discordWorld) useAllOfDiscord() {
	d.configure(obj{"streaming": true})
	release := d.hold()
	d.start()
	d.diagnose(true)
	d.run("send", "--to", d.to(anOwner), "**Bold**")
	d.awaitMenu()
	d.chatter(aMember, discordRoleMention+"slow answer")
	d.see(theGroup, "echo")
	waiting := d.say(utterance{from: anOwner, chat: theGroup, mention: true, text: "next"})
	d.eventually("the sign", func() bool { return d.queued(waiting) })
	release()
	d.see(theGroup, "echo: next")
	d.eventually("the sign to go", func() bool { return !d.queued(waiting) })
	d.leave()
	d.configure(obj{"streaming": false})
	d.start()
	question := d.exchange(utterance{chat: theGroup, mention: true, text: `ask_user {"question":"Which?","options":["red","blue"]}`})
	question.press(aStranger, 0)
	question.press(aMember, 0)
	d.see(theGroup, "got: red")
	d.tell(aMember, 0, jobLine("run", d.addJob(theGroup, obj{"reminder": "stand up", "every": "2h"})))
	d.eventually("the server to be read", func() bool { return len(d.fake.Calls("/guilds/{guild_id}")) >= 3 })
	d.exchange(utterance{kind: "document", name: "a.txt", data: []byte("x")})
	d.exchange(utterance{text: `send_file {"path":"attachments/a.txt"}`})
	d.slash(aMember, aMember, "timezone", "UTC")
}

func TestInteropDiscordRequestsFitItsSpec(t *testing.T) {
	d := newDiscordWorld(t)
	d.installed("node_modules/discord-api-spec")
	d.useAllOfDiscord()
	calls := d.fake.Calls("/") // not the downloads
	shapes, routes := map[string]bool{}, map[string]bool{}
	for _, c := range calls {
		shapes[discordRequestLine(c)], routes[c.Route] = true, true
	}
	// The fake has one more, to delete a message, which has neither a query nor a body.
	equal(d.world, fmt.Sprint("the routes ", slices.Sorted(maps.Keys(routes))), len(routes), 18)

	var planted []string
	for _, c := range []discordtest.Call{
		{Route: "POST /channels/{channel_id}/letters"},
		{Route: "GET /channels/{channel_id}/messages", Query: "since=1"},
		{Route: discordSend, Body: `{"content":"a","enforceNonce":true}`},
		{Route: discordEdit, Body: `{"allowed_mentions":{"parse":"none"}}`},
	} {
		planted = append(planted, discordRequestLine(c))
	}
	refused := d.typeErrors(discordPreamble, slices.Concat(slices.Sorted(maps.Keys(shapes)), planted))
	for _, line := range planted {
		equal(d.world, "tsc refuses "+line, refused[line] != "", true)
		delete(refused, line)
	}
	for line, problem := range refused {
		t.Errorf("%.1500s\n%.1500s", line, problem)
	}
	equal(d.world, "bodies that the schemas refuse", d.outOfBounds(calls), "")
	d.contains(d.outOfBounds([]discordtest.Call{{Route: discordSend, Body: toJSON(obj{"nonce": strings.Repeat("n", 26)})}}), "nonce")
}
