package feishu

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	feishutest "github.com/parley/parley/internal/fake/feishu"
	"github.com/parley/parley/internal/transport/feishuapi"
)

var contents = []struct{ kind, raw, text, attachments string }{
	{"text", `{"text":"@_user_1 ask @_user_2, @_all"}`, "ask @Ann, @all", ""},
	{"post", `{"title":"T","content":[[{"tag":"at","user_id":"@_user_2"},{"tag":"a","text":"x","href":"http://y"},{"tag":"img","image_key":"k"}],[{"tag":"code_block","language":"GO","text":"z"}]]}`,
		"T\n@Ann[x](http://y)\n```go\nz\n```", "image image/m/k"},
	{"post", `{"zh_cn":{"content_v2":[[{"tag":"md","text":"<at user_id=\"ou_bot\">Bot</at> **hi** <at user_id=\"ou_c\">小明</at>![image](img_v3_1-a)"}]]}}`, "**hi** @小明", "image image/m/img_v3_1-a"},
	{"post", `{"content_v2":[[{"tag":"md","text":"` + "```\\n![a](img_1)\\n```" + `"}]]}`, "```\n![a](img_1)\n```", ""},
	{"post", `{"zh_cn":{"content":[[{"tag":"text","text":"old"}]],"content_v2":"not a list"}}`, "old", ""},
	{"post", `{"files":[{"file_key":"k","file_name":"a.csv"},{"file_key":"f","file_name":"old","is_folder":true}]}`, "", "a.csv file/m/k\nunsupported old"},
	{"post", `{"en_us":{"content":[[{"tag":"text","text":"Monday","style":["lineThrough"]},{"tag":"text","text":" Friday"}]]},"files":[{"file_key":"k","file_name":"a.csv"}]}`, "~~Monday~~ Friday", "a.csv file/m/k"},
	{"post", `{"content":[[{"tag":"text","text":"see"},{"tag":"new_tag"}]]}`, "see", "unsupported new_tag"},
	{"image", `{"image_key":"k"}`, "", "image image/m/k"},
	{"media", `{"file_key":"k","file_name":"a.mp4","duration":9}`, "", "a.mp4 file/m/k"},
	{"audio", `{"file_key":"k"}`, "", "voice voice.ogg file/m/k"},
	{"folder", `{"file_key":"k","file_name":"docs"}`, "", "unsupported docs"},
	{"sticker", `{"file_key":"k"}`, "[sticker]", ""},
	{"location", `{"name":"Bund","latitude":"31.2","longitude":"121.5"}`, "[location: 31.2, 121.5] Bund", ""},
	{"share_chat", `{"chat_id":"oc_1"}`, "[share_chat] oc_1", ""},
	{"vote", `{"topic":"Lunch","options":["a","b"]}`, "[vote] Lunch a; b", ""},
	{"todo", `{"summary":{"content":[[{"tag":"text","text":"Pay"}]]},"due_time":"86400000"}`, "[task due 1970-01-02T00:00:00Z] Pay", ""},
	{"calendar", `{"summary":"R\u0026D \"sync\"","start_time":"1000"}`, `[event from 1970-01-01T00:00:01Z] R&D "sync"`, ""},
	{"interactive", `{"title":"Alert","elements":[[{"tag":"text","text":"disk full"}]]}`, "[card]\nAlert\ndisk full", ""},
	{"new_kind", `{}`, "", "unsupported new_kind"},
	{"text", `{"text":`, "", "unsupported text"},
}

func decodeSample(kind, raw string) (text, attachments string) {
	p := New(Options{})
	p.botID.Store("ou_bot")
	text, files := p.decode("m", kind, raw, []mention{{"@_user_1", "Bot", json.RawMessage(`{"open_id":"ou_bot"}`)}, {"@_user_2", "Ann", json.RawMessage(`"ou_ann"`)}})
	for _, a := range files {
		attachments += fmt.Sprintln(a.Kind, a.Name, a.Ref)
	}
	return text, strings.TrimSpace(attachments)
}

func TestDecode(t *testing.T) {
	for _, c := range contents {
		if text, attachments := decodeSample(c.kind, c.raw); text != c.text || attachments != c.attachments {
			t.Errorf("%s: got %q and %q, want %q and %q", c.raw, text, attachments, c.text, c.attachments)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range contents {
		f.Add(c.kind, c.raw)
	}
	f.Fuzz(func(t *testing.T, kind, raw string) {
		if text, attachments := decodeSample(kind, raw); text == "" && attachments == "" {
			t.Fatal("the message was dropped without a word")
		}
	})
}

func TestOldCardGivesWayToANewMessage(t *testing.T) {
	fake := feishutest.New("cli_test")
	defer fake.Close()
	p := New(Options{API: feishuapi.New(feishuapi.Options{AppID: fake.AppID, AppSecret: feishutest.AppSecret, BaseURL: fake.URL})})
	post := connectors.Post{Chat: "ou_a", Key: "k", Part: connectors.Part{Plain: "so far"}}
	preview, err := p.Preview(t.Context(), post)
	var card streamingCard
	if err != nil || json.Unmarshal([]byte(preview), &card) != nil {
		t.Fatal(preview, err)
	}
	fake.AgeCards(11 * time.Minute)
	card.Opened -= (11 * time.Minute).Milliseconds()
	post.Preview, post.Plain = text.JSON(card), "the answer"
	if _, err := p.Preview(t.Context(), post); err != nil {
		t.Fatal(err)
	}
	if err := p.Send(t.Context(), post); err != nil {
		t.Fatal(err)
	}
	if got := fake.Messages(""); len(got) != 1 || got[0].Text != "the answer" || got[0].ID == card.Message {
		t.Errorf("got %+v, want the answer alone, in a new message", got)
	}
}

func TestManualListsTheScopes(t *testing.T) {
	manual, err := os.ReadFile("../../docs/feishu.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed struct{ Scopes struct{ Tenant []string } }
	if err := json.Unmarshal(regexp.MustCompile(`(?s)\{\s*"scopes".*?\}\s*\}`).Find(manual), &listed); err != nil || !slices.Equal(listed.Scopes.Tenant, Scopes) {
		t.Errorf("the manual lists %v, want %v (%v)", listed.Scopes.Tenant, Scopes, err)
	}
}
