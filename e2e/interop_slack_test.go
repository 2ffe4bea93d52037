//go:build interop

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	slacktest "github.com/parley/parley/internal/fake/slack"
)

// The judge of Slack's shapes is Slack's own @slack/web-api and @slack/types. Each request is
// written as a call of their client, and each event as a value of their type. Blocks are judged
// again as known blocks, since a call takes any. The types do not cover envelopes, clicks or commands.

const slackPreamble = `import type { WebClient } from "@slack/web-api"; import type { KnownBlock, SlackEvent } from "@slack/types"; ` +
	`declare const slack: WebClient; declare function blocks(all: KnownBlock[]): void; ` +
	`type Sent<E> = E extends { subtype: undefined } ? Omit<E, "subtype"> : E; ` + // the types require the key that JSON leaves out
	`declare function event<E extends Sent<SlackEvent>>(value: E): void;`

func slackRequestLine(c slacktest.Call) string {
	var params []string
	for _, name := range slices.Sorted(maps.Keys(c.Params)) {
		value := c.Params.Get(name)
		switch name { // a form gives no types
		case "blocks", "files", "limit", "length", "count", "page":
		case "mrkdwn", "unfurl_links", "unfurl_media", "return_im", "include_locale", "inclusive", "include_all_metadata":
			value = strings.NewReplacer("0", "false", "1", "true").Replace(value)
		default:
			value = toJSON(value)
		}
		params = append(params, toJSON(name)+":"+value)
	}
	line := fmt.Sprintf("slack.%s({%s});", c.Method, strings.Join(params, ","))
	if c.Params.Has("blocks") {
		line += " blocks(" + c.Params.Get("blocks") + ");"
	}
	return line
}

// useAllOfSlack has the bot make each call that it can.
func (s slackWorld) useAllOfSlack() {
	s.streamInSteps("open")
	s.stop()
	s.configure(obj{"streaming": false})
	s.model.Script(modeltest.Echo)
	s.start()
	s.run("send", "--to", s.to(anOwner), "**Bold**")
	s.see(anOwner, "Bold")
	s.eventually("the reaction to go", func() bool { return s.reactions() == 0 })
	s.post("", slackMention+`ask_user {"question":"Which?","options":["red","blue"]}`)
	question := s.see(theGroup, "Which?")
	question.press(aStranger, 0)
	question.press(aMember, 0)
	s.see(theGroup, "got: red")
	s.say(utterance{chat: theGroup, topic: 1007, mention: true, text: "in a thread"})
	s.see(theGroup, "echo: in a thread")
	s.exchange(utterance{text: `write_file {"path":"a.txt","content":"x"}`})
	s.exchange(utterance{text: `send_file {"path":"a.txt"}`})
	s.tell(aMember, 0, jobLine("run", s.addJob(theGroup, obj{"reminder": "stand up", "every": "2h"})))
	s.eventually("the members to be read", func() bool { return len(s.fake.Calls("conversations.members")) > 0 })
}

func TestInteropSlackTypes(t *testing.T) {
	s := newSlackWorld(t)
	s.installed("node_modules/@slack/web-api")
	s.useAllOfSlack()
	shapes := map[string]bool{}
	for _, c := range s.fake.Calls("") {
		shapes[slackRequestLine(c)] = true
	}
	for _, e := range s.fake.Envelopes() {
		var payload struct{ Event json.RawMessage }
		s.must(json.Unmarshal(e.Payload, &payload))
		if payload.Event != nil {
			shapes["event("+string(payload.Event)+");"] = true
		}
	}
	right := slices.Sorted(maps.Keys(shapes))
	for _, seen := range strings.Fields(`auth.test apps.connections.open users.info conversations.open conversations.members conversations.replies
		chat.postMessage chat.postEphemeral chat.update chat.startStream chat.appendStream chat.stopStream reactions.add reactions.remove
		files.getUploadURLExternal files.completeUploadExternal "markdown" "rich_text" "button" "app_mention"`) {
		s.contains(strings.Join(right, "\n"), seen)
	}

	planted := []string{`event({"type":"message","channel":"C1","channel_type":"channel","user":"U1","ts":1,"event_ts":"1"});`}
	for _, request := range []string{
		"chat.postLetter?channel=C1&text=a",
		"chat.postMessage?channel=C1",
		"chat.postMessage?channel=C1&text=a&thread=1.2",
		"chat.startStream?channel=C1&markdown_text=a",
		`chat.update?channel=C1&ts=1.2&blocks=[{"type":"markdown","content":"a"}]`,
	} {
		method, query, _ := strings.Cut(request, "?")
		params, err := url.ParseQuery(query)
		s.must(err)
		planted = append(planted, slackRequestLine(slacktest.Call{Method: method, Params: params}))
	}
	refused := s.typeErrors(slackPreamble, slices.Concat(right, planted))
	for _, line := range planted {
		equal(s.world, "tsc refuses "+line, refused[line] != "", true)
		delete(refused, line)
	}
	for line, problem := range refused {
		t.Errorf("%.1500s\n%.1500s", line, problem)
	}
}
