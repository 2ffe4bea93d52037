package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const tgMention = "@" + telegramtest.Username

var (
	aChannel    = obj{"id": -1001234567890, "type": "channel", "title": "News"}
	fromChannel = obj{"type": "channel", "date": 1, "chat": aChannel, "message_id": 5}
)

func richMessage(blocks ...obj) obj { return obj{"rich_message": obj{"blocks": blocks}} }

func richParagraph(text ...any) obj { return obj{"type": "paragraph", "text": text} }

// telegramPhoto uploads a picture, and returns its sizes.
func (w *world) telegramPhoto(width int) []obj {
	var data bytes.Buffer
	w.must(png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 8))))
	return []obj{telegramtest.As("photo", w.telegram.Upload("", data.Bytes()))}
}

// telegramTurn sends messages in one batch, and returns the last model request once the bot has answered.
func (w *world) telegramTurn(messages ...telegramtest.Incoming) modeltest.Request {
	w.Helper()
	before := len(w.telegram.Messages(0))
	w.telegram.Say(messages...)
	w.eventually("an answer", func() bool { return len(w.telegram.Messages(0)) > before })
	return w.lastRequest()
}

// A member of a forum mentions the bot in the caption of a file, and the model
// reads the file, writes another and sends it back.
func TestTelegramMainJob(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	steps := []modeltest.Call{
		{Name: "read_file", Arguments: `{"path":"attachments/orders.csv"}`},
		{Name: "write_file", Arguments: `{"path":"total.txt","content":"25"}`},
		{Name: "send_file", Arguments: `{"path":"total.txt"}`},
	}
	p.model.Script(func(r modeltest.Request) modeltest.Reply {
		if done := len(r.Results()); done < len(steps) {
			return modeltest.Reply{Calls: steps[done : done+1]}
		}
		return modeltest.Reply{Text: "**Total:** 3**2 + 4**2 = 25"}
	})
	p.start()
	forum := obj{"id": theGroup, "type": "supergroup", "title": "Sales", "is_forum": true}
	sender := obj{"id": aMember, "is_bot": false, "first_name": "Sender", "username": "sender", "language_code": "en", "is_premium": true}
	document := p.telegram.Upload("orders.csv", []byte("item,count\r\nnuts,9\r\nbolts,16\r\n"))
	document["mime_type"] = "text/csv"
	sent := p.telegram.Say(telegramtest.Incoming{From: aMember, Chat: theGroup, Topic: 17, Text: tgMention + " 🧮 add up by the rules", Fields: obj{
		"from": sender, "chat": forum, "document": document,
		"caption_entities": []obj{{"type": "mention", "offset": 0, "length": len(tgMention)},
			{"type": "text_link", "offset": len(tgMention) + 18, "length": 5, "url": "https://wiki.example/rules"}},
		// In a topic, a message that is no reply names the topic's first.
		"reply_to_message": obj{"message_id": 17, "message_thread_id": 17, "is_topic_message": true, "date": 1, "from": sender, "chat": forum,
			"forum_topic_created": obj{"name": "Orders", "icon_color": 7322096}},
	}})
	answer := p.see(theGroup, "Total")
	equal(p.world, "the answer", answer.markup, "<b>Total:</b> 3**2 + 4**2 = 25")
	p.contains(p.lastRequest().Said(), "attachments/orders.csv", "🧮 add up by the rules\n[link: rules → https://wiki.example/rules]")
	p.contains(p.lastRequest().Results()[0], "bolts,16")
	p.eventually("the file", func() bool { return len(p.bubbles(theGroup)) == 2 })
	for _, m := range p.telegram.Messages(theGroup) {
		equal(p.world, "the topic", m.Topic, 17)
		if m.Kind == "" {
			equal(p.world, "the message replied to", m.ReplyTo, sent["message_id"].(int64))
		} else {
			equal(p.world, "the file", m.FileName+": "+string(m.File), "total.txt: 25")
		}
	}
	p.tidy()
}

func TestAnswersKeepTheirMeaningInEachChat(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		const written = "https://code.example/pkg/__init__.py\n3**2 + 4**2\n$\\hat{p}_3 - q_{4}$\n\n1. a\n3. b\n6. c"
		p.answerWith(written)
		p.start()
		equal(p.world, "the answer", p.exchange(utterance{text: "hi"}).text, written)
	})
}

func TestTelegramRichMessages(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.answerWith("ok")
	p.start()
	cell := func(text any, span obj) obj {
		span["text"], span["align"], span["valign"] = text, "left", "top"
		return span
	}
	report := richMessage(
		obj{"type": "heading", "size": 2, "text": "Plan"},
		richParagraph("See ", obj{"type": "bold", "text": obj{"type": "url", "text": "this", "url": "https://a.example/x"}}, ": 10",
			obj{"type": "superscript", "text": "6"}, " ", obj{"type": "strikethrough", "text": "Monday"}, " ",
			obj{"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "🚀"}, obj{"type": "mathematical_expression", "expression": "a_1"}),
		obj{"type": "list", "items": []obj{
			{"label": "3.", "blocks": []obj{richParagraph("pack"), {"type": "list", "items": []obj{
				{"label": "•", "has_checkbox": true, "is_checked": true, "blocks": []obj{richParagraph("tent")}}}}}}}},
		obj{"type": "table", "caption": "Stock", "cells": [][]obj{
			{cell("a", obj{"rowspan": 2}), cell("b|c", obj{"colspan": 2})}, {cell("1", obj{}), cell("2", obj{})}}},
		obj{"type": "pre", "language": "go", "text": "x := 1"},
		obj{"type": "details", "summary": "More", "blocks": []obj{{"type": "blockquote", "credit": "A poet", "blocks": []obj{richParagraph("verse")}}}},
		obj{"type": "collage", "caption": obj{"text": "Views", "credit": "Me"}, "blocks": []obj{{"type": "photo", "photo": p.telegramPhoto(8)}}},
		obj{"type": "document", "document": p.telegram.Upload("notes.txt", []byte("buy milk"))},
		obj{"type": "map", "location": obj{"latitude": 1.5, "longitude": 2.5}, "zoom": 13, "width": 9, "height": 9},
		obj{"type": "buttons", "buttons": []obj{{"text": "Book", "url": "https://a.example/book"}}},
	)
	want := []string{"## Plan", "See [this](https://a.example/x): 10^(6) ~~Monday~~ 🚀$a_1$", "3. pack\n   • [x] tent",
		"| a | b\\|c |  |\n|  | 1 | 2 |\nStock", "```go\nx := 1\n```", "More\n> verse\n— A poet", "Views\n— Me", "buy milk",
		"[location: 1.5, 2.5]", "[Book](https://a.example/book)"}
	request := p.telegramTurn(telegramtest.Incoming{From: aMember, Fields: report})
	p.contains(request.Said(), want...)
	equal(p.world, "pictures", request.Last().Media, 1)
	equal(p.world, "the answer", p.transcript(aMember), "ok")

	unaddressed := p.telegram.Say(telegramtest.Incoming{From: anOwner, Chat: theGroup, Fields: report})
	request = p.telegramTurn(telegramtest.Incoming{From: aMember, Chat: theGroup, Text: tgMention + " well?", Fields: obj{"reply_to_message": unaddressed}})
	p.contains(request.Said(), "> User1: ## Plan", "https://a.example/x", "buy milk")

	inGroup := func(blocks ...obj) telegramtest.Incoming {
		return telegramtest.Incoming{From: aMember, Chat: theGroup, Fields: richMessage(blocks...)}
	}
	mention := func(name string) obj { return obj{"type": "mention", "text": "@" + name, "username": name} }
	request = p.telegramTurn(inGroup(richParagraph(mention("other_bot"), " not ours")), inGroup(richParagraph(mention(telegramtest.Username), " first")))
	equal(p.world, "a mention at the start", request.Said(), "first")
	p.lacks(request.Said(), "not ours") // it is only the group's talk
	byName := obj{"type": "text_mention", "text": "Parley", "user": obj{"id": 4242, "is_bot": true, "first_name": "Parley"}}
	request = p.telegramTurn(inGroup(obj{"type": "blockquote", "blocks": []obj{richParagraph("ask ", obj{"type": "italic", "text": byName})}}))
	equal(p.world, "a mention deep inside", request.Said(), "> ask Parley")
	p.telegram.Say(inGroup(richParagraph(obj{"type": "bot_command", "text": "/new" + tgMention, "bot_command": "new" + tgMention})))
	p.see(theGroup, "new conversation")
}

func TestTelegramQuotesKeepWhatTheyHold(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.answerWith("ok")
	p.start()
	ask := func(fields obj) modeltest.Request {
		return p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "well?", Fields: fields})
	}
	linked := p.telegram.Say(telegramtest.Incoming{From: anOwner, Chat: theGroup, Text: "😀 one or two at 3 4", Fields: obj{
		"forward_origin": fromChannel, "reply_markup": obj{"inline_keyboard": [][]obj{{{"text": "Join", "url": "https://c.example"}}}},
		"entities": []obj{{"type": "text_link", "offset": 3, "length": 3, "url": "https://a.example"},
			{"type": "text_link", "offset": 10, "length": 3, "url": "https://b.example"}, {"type": "strikethrough", "offset": 17, "length": 1}}}})
	p.contains(ask(obj{"reply_to_message": linked}).Said(),
		"forwarded from News", "one → https://a.example", "two → https://b.example", "[struck out: 3]", "Join → https://c.example")
	part := ask(obj{"reply_to_message": linked, "quote": obj{"text": "or two", "position": 7, "is_manual": true}}).Said()
	p.contains(part, "or two", "two → https://b.example")
	p.lacks(part, "one", "https://a.example")

	request := ask(obj{"external_reply": obj{"origin": fromChannel, "chat": aChannel, "message_id": 5, "photo": p.telegramPhoto(8)},
		"quote": obj{"text": "The caption", "position": 0}})
	p.contains(request.Said(), "> News: The caption")
	equal(p.world, "pictures", request.Last().Media, 1)
	p.contains(ask(obj{"external_reply": obj{"origin": fromChannel, "document": p.telegram.Upload("a.txt", []byte("inside"))}}).Said(), "News", "inside")
	p.contains(ask(obj{"external_reply": obj{"origin": fromChannel, "link_preview_options": obj{"url": "https://d.example"}}}).Said(), "https://d.example")
	list := obj{"title": "Trip", "tasks": []obj{{"id": 1, "text": "tent", "completion_date": 9}, {"id": 2, "text": "map"}}}
	p.contains(ask(obj{"external_reply": obj{"origin": fromChannel, "checklist": list}}).Said(), "Trip", "[x] tent", "[ ] map")
	ask(obj{"reply_to_story": obj{"chat": aChannel, "id": 1}})
	p.see(aMember, "I could not read story")
}

func TestTelegramACommentAndItsForwardAreOneTurn(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	forward := func(chat int64, text string, fields obj) telegramtest.Incoming {
		fields["forward_origin"] = fromChannel
		return telegramtest.Incoming{From: aMember, Chat: chat, Text: text, Fields: fields}
	}
	request := p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "true?"}, forward(0, "Rain", obj{}))
	equal(p.world, "the turn", request.Said(), "true?\n[forwarded from News]\nRain")

	// In a group only the comment can mention the bot.
	request = p.telegramTurn(telegramtest.Incoming{From: aMember, Chat: theGroup, Text: tgMention + " compare"},
		telegramtest.Incoming{From: anOwner, Chat: theGroup, Text: "not for the bot", Fields: obj{"forward_origin": fromChannel}},
		forward(theGroup, "Sun", obj{"media_group_id": "a", "photo": p.telegramPhoto(8)}), forward(theGroup, "", obj{"media_group_id": "a", "photo": p.telegramPhoto(9)}),
		forward(theGroup, "Snow", obj{}))
	p.contains(request.Said(), "compare", "Sun", "Snow")
	p.lacks(request.Said(), "not for the bot")
	equal(p.world, "pictures", request.Last().Media, 2)

	request = p.telegramTurn(forward(0, "Hail", obj{}), telegramtest.Incoming{From: aMember, Text: "and this?"})
	p.contains(request.Said(), "Hail", "and this?")
	equal(p.world, "model requests", len(p.model.Requests()), 3)

	p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "/new"}, forward(0, "Fog", obj{}))
	p.see(aMember, "echo: [forwarded from News]\nFog")
}

func TestTelegramAForwardOvertakesItsComment(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.model.Script(func(r modeltest.Request) modeltest.Reply {
		if !strings.Contains(r.Said(), "Rain") {
			return modeltest.Reply{Text: "What do you mean?", Hold: make(chan struct{})}
		}
		return modeltest.Reply{Text: "It is."}
	})
	p.start()
	comment := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "true?"})
	p.awaitRequests(1)
	request := p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "Rain", Fields: obj{"forward_origin": fromChannel, "date": comment["date"]}})
	p.contains(request.Last().Text, "true?", "Rain")
	equal(p.world, "answers", p.transcript(aMember), "It is.")
}

func TestTelegramChannelDirectMessagesAreKeptApart(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	for _, from := range []int64{anOwner, aMember} {
		p.telegram.Say(telegramtest.Incoming{From: from, Chat: theGroup, ToChannel: true, Text: fmt.Sprint(tgMention, " from ", from)})
		equal(p.world, "topic", p.see(theGroup, fmt.Sprint("echo: from ", from)).topic, from)
	}
	p.lacks(string(p.lastRequest().Body), "echo: from 1")
	p.tidy()
}

func TestTelegramFilesFromItsOwnServer(t *testing.T) {
	file := utterance{kind: "document", name: "a.txt", data: []byte("on the disk")}
	for name, c := range map[string]struct {
		local, filesDir bool
		want            string
	}{
		"local":                    {local: true, want: "on the disk"},
		"not local":                {want: `"filesDir"`},
		"not local, with filesDir": {filesDir: true, want: "on the disk"},
	} {
		t.Run(name, func(t *testing.T) {
			p := telegramPlatform(newWorld(t))
			dir := filepath.Join(p.home, "server")
			p.telegram.SelfHost(dir, c.local)
			if c.filesDir {
				p.configure(obj{"filesDir": dir})
			}
			p.start()
			p.contains(p.exchange(file).text, c.want)
		})
	}
}
