package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
)

type fsMessage = feishutest.Incoming

func (w *world) object(source string) (parsed obj) {
	w.Helper()
	w.must(json.Unmarshal([]byte(source), &parsed))
	return parsed
}

// modelHears sends the member's message in their private chat, and returns what the model is told.
func (p platform) modelHears(m fsMessage) string {
	p.Helper()
	before := len(p.model.Requests())
	m.From = fsMember
	p.feishu.Say(m)
	p.awaitRequests(before + 1)
	return p.lastRequest().Said()
}

// postWith is what Feishu makes of words and files that are sent together.
func (w *world) postWith(words string, files ...obj) obj {
	return obj{"title": "", "content": [][]obj{{{"tag": "text", "text": words, "style": []string{}}}}, "files": files}
}

func (w *world) postedFile(name, content string) obj {
	return obj{"file_key": w.feishu.Upload([]byte(content)), "file_name": name, "is_folder": false}
}

func TestFeishuFileInToolsAnswerOut(t *testing.T) {
	const table = "| city | total |\n|---|---|\n| 上海 | 250 |"
	p := feishuPlatform(newWorld(t))
	p.configure(obj{"streaming": true})
	gate := make(chan struct{})
	p.model.Script(func(r modeltest.Request) modeltest.Reply {
		call := func(name string, arguments obj) modeltest.Reply {
			return modeltest.Reply{Text: "Working.", Calls: []modeltest.Call{{Name: name, Arguments: toJSON(arguments)}}}
		}
		switch results := r.Results(); {
		case strings.Contains(r.Said(), "why"):
			return modeltest.Reply{Text: "Because."}
		case len(results) == 0:
			return call("read_file", obj{"path": "attachments/sales.csv"})
		case len(results) == 1 && strings.Contains(results[0], "上海,250"):
			return call("write_file", obj{"path": "total.txt", "content": "250"})
		default:
			return modeltest.Reply{Text: "**Done**.\n\n" + table, Hold: gate}
		}
	})
	p.start()
	post := p.postWith(" add these up", p.postedFile("sales.csv", "city,sum\n上海,250\n"))
	post["content"] = [][]obj{{{"tag": "at", "user_id": "@_user_1", "user_name": "Parley"}, {"tag": "text", "text": " add these up"}}}
	question := p.feishu.Say(fsMessage{From: fsMember, Chat: feishuID(theGroup), Thread: feishuID(1007), Text: "@ou_bot", Type: "post", Content: post})
	p.eventually("a card", func() bool { return p.previewed() != "" })
	close(gate)
	answer := p.see(theGroup, "**Done**.")
	p.contains(p.model.Requests()[0].Said(), "add these up", "attachments/sales.csv", "上海,250")
	p.contains(answer.text, "| 上海 | 250 |")
	equal(p.world, "calls that end the streaming", len(p.feishu.Calls("/settings")), 1)
	sent := p.feishu.Messages("")
	equal(p.world, "messages, and the one replied to", fmt.Sprint(len(sent), sent[0].ReplyTo), fmt.Sprint(1, question))
	equal(p.world, "topic", answer.topic, 1007)
	equal(p.world, "the file written", p.read("workspaces/feishu__cli_test.oc_100.omt_1007/total.txt"), "250")

	p.exchange(utterance{chat: theGroup, topic: 1007, replyTo: answer.handle, text: "why"})
	p.contains(p.lastRequest().Said(), "> you: [card]", "> | 上海 | 250 |")
	p.tidy()
}

func TestFeishuPostKeepsItsFiles(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.answerWith("Seen.")
	p.start()
	folder := obj{"file_key": "k", "file_name": "scans", "is_folder": true}
	post := p.postWith("compare", p.postedFile("a.txt", "first draft"), folder, p.postedFile("b.txt", "second draft"))
	p.contains(p.modelHears(fsMessage{Type: "post", Content: post}), "compare", "first draft", "second draft", "scans could not be read")
	p.see(aMember, "I could not read `scans`")

	quoted, _ := p.feishu.Write(fsMessage{From: fsMember, Type: "post", Content: p.postWith("", p.postedFile("c.txt", "third draft"))})
	p.contains(p.modelHears(fsMessage{Text: "and this", Parent: quoted}), "third draft")
	p.tidy()
}

func TestFeishuCardsReachTheModel(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.answerWith("1. Open [the guide](https://docs.example/a)\n2. Run:\n\n```sh\nmake all\n```\n\n| k | v |\n|---|---|\n| x | 7 |")
	p.start()
	ours := p.exchange(utterance{text: "how"})
	p.answerWith("Seen.")
	p.contains(p.modelHears(fsMessage{Text: "explain", Parent: ours.handle.(string)}), "1. Open [the guide](https://docs.example/a)", "> make all", "| x | 7 |")

	alert := p.object(`{"schema":"2.0","header":{"title":{"tag":"plain_text","content":"Disk full"}},"body":{"elements":[{"tag":"markdown","content":"on **db-2**"},
		{"tag":"button","text":{"tag":"plain_text","content":"Runbook"},"behaviors":[{"type":"open_url","default_url":"https://ops.example/disk"}]}]}}`)
	heard := p.modelHears(fsMessage{Type: "interactive", Content: alert})
	p.contains(heard, "Disk full", "on **db-2**", "[Runbook](https://ops.example/disk)")
	p.lacks(heard, "请升级")

	bundle, event := p.feishu.Write(fsMessage{From: fsMember, Type: "merge_forward"})
	p.feishu.Write(fsMessage{From: "ou_bo", Chat: "oc_far", Inside: bundle, Type: "interactive", Content: alert})
	p.feishu.Push(event)
	p.awaitRequests(4)
	p.contains(p.lastRequest().Said(), "Name-bo: [card]", "Disk full")

	// A card that was sent as a template's id has its words only in the parsed form.
	template := obj{"type": "template", "data": obj{"template_id": "AAq1"}}
	tree := p.object(`{"body":{"property":{"elements":[{"tag":"plain_text","property":{"content":"Leave approved"}}]}}}`)
	p.contains(p.modelHears(fsMessage{Type: "interactive", Content: template, Tree: tree}), "Leave approved")
	p.lacks(p.modelHears(fsMessage{Type: "interactive", Content: template}), "请升级")
	p.see(aMember, "I could not read `the card`")
	p.tidy()
}

func TestFeishuAnswersWhatCannotBeRepliedTo(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.start()
	p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: "open"})
	for _, code := range []int{230111, 230050, 230054, 230072, 230999} {
		for _, topic := range []int64{0, 1007} {
			words := fmt.Sprint(code, " in ", topic)
			p.feishu.Say(fsMessage{From: fsMember, Chat: feishuID(theGroup), Thread: feishuID(topic), Text: "@ou_bot " + words, RefusesReplies: code})
			if answer := p.see(theGroup, "echo: "+words); code == 230111 {
				equal(p.world, "topic", answer.topic, topic)
			}
		}
	}
	equal(p.world, "answers", len(p.bubbles(theGroup)), 11)
}

func TestFeishuScheduleKeepsItsTopic(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.start()
	added := p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: `schedule {"action":"add","prompt":"standup","at":"1h"}`})
	id, _, _ := strings.Cut(strings.TrimPrefix(added.text, "got: "), ":")
	p.exchange(utterance{text: "schedule " + toJSON(obj{"action": "change", "id": id, "at": "2s"})})
	p.stop()
	p.start()
	equal(p.world, "topic", p.see(theGroup, "echo: standup").topic, 1007)
	p.tidy()
}

func TestFeishuTopicsWithOnlyARoot(t *testing.T) {
	for name, lacking := range map[string][]string{"usual": nil, "without the chat's scope": {"im:chat:read"}} {
		t.Run(name, func(t *testing.T) {
			p := feishuPlatform(newWorld(t))
			group := feishuID(theGroup)
			p.feishu.MakeTopicGroup(group)
			p.feishu.DisableScopes(lacking...)
			p.start()
			roots := map[int64]string{}
			for topic, fruit := range map[int64]string{1007: "apples", 1008: "pears"} {
				roots[topic] = p.feishu.Say(fsMessage{From: fsMember, Chat: group, Thread: feishuID(topic), Text: "@ou_bot " + fruit})
				p.see(theGroup, "echo: "+fruit)
			}
			p.stop()
			p.start()
			for _, topic := range []int64{1008, 1007} {
				words := fmt.Sprint("more in ", topic)
				p.feishu.Say(fsMessage{From: fsMember, Chat: group, Thread: feishuID(topic), NoThreadID: true, Parent: roots[topic], Text: "@ou_bot " + words})
				equal(p.world, "topic", p.see(theGroup, words).topic, topic)
			}
			p.contains(string(p.lastRequest().Body), "echo: apples")
			p.lacks(string(p.lastRequest().Body), "pears", "more in 1008")
		})
	}
}

func TestFeishuTopicIsFoundByListing(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.feishu.GrantScope("tenant", feishutest.AllGroupMessages)
	p.start()
	p.feishu.Write(fsMessage{From: fsOwner, Chat: feishuID(theGroup), Thread: feishuID(1007), Text: "earlier"})
	p.feishu.Say(fsMessage{From: fsMember, Chat: feishuID(theGroup), Thread: feishuID(1007), Text: "@ou_bot hi", RefusesReplies: 230111})
	equal(p.world, "topic", p.see(theGroup, "echo: hi").topic, 1007)
}

func TestFeishuReplyChainIsNoTopic(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.start()
	p.exchange(utterance{chat: theGroup, mention: true, text: "apples"})
	root := p.say(utterance{chat: theGroup, text: "lunch?"})
	equal(p.world, "topic", p.exchange(utterance{chat: theGroup, mention: true, replyTo: root, text: "where"}).topic, 0)
	p.contains(string(p.lastRequest().Body), "echo: apples")
	p.tidy()
}

func TestFeishuClickWithAnyTimestamp(t *testing.T) {
	const key = "encryptKey"
	p := feishuPlatform(newWorld(t))
	port := freePort()
	p.configure(obj{"mode": "webhook", "port": port, "encryptKey": key})
	p.start()
	card := feishutest.Message{ID: "om_card", Chat: feishutest.PrivateChat(fsMember), Buttons: []feishutest.Button{{Value: json.RawMessage(`{"command":"/timezone"}`)}}}
	for age, want := range map[time.Duration]string{0: `200 {"card"`, time.Hour: "401 "} {
		at := time.Now().Add(-age)
		event := p.feishu.ClickEvent(fsMember, card, 0)
		event["header"].(obj)["create_time"] = fmt.Sprint(at.UnixMicro())
		for _, stamp := range []any{at.Unix(), at.UnixMilli(), at.UnixMicro(), at.UnixNano(), at} {
			req, err := feishutest.StampedWebhook(fmt.Sprintf("http://127.0.0.1:%d/feishu/events", port), event, key, fmt.Sprint(stamp))
			p.must(err)
			resp, err := http.DefaultClient.Do(req)
			p.must(err)
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			p.contains(fmt.Sprint(stamp, ": ", resp.StatusCode, " ", string(body)), want)
		}
	}
}
