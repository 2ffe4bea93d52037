package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// The cast of the contract, which each platform gives ids of its own.
const (
	anOwner, aMember, aStranger = 1, 2, 99
	theGroup                    = -100
)

// An utterance is a message in terms that both platforms have.
type utterance struct {
	from, chat, topic int64 // from defaults to aMember, and chat to their private one
	text              string
	mention, byBot    bool
	aside             bool // it is meant for the others, even where the bot listens
	replyTo           any  // what say returned, or a bubble's handle
	// kind is "photo", "document" or "voice" for a file.
	kind, name string
	data       []byte
}

// A bubble is one of the bot's messages.
type bubble struct {
	text, markup string
	topic        int64
	buttons      []string
	file         []byte
	handle       any
	// press returns what only the presser is shown.
	press func(user int64, button int) string
}

// A platform is a fake as the people in its chats see it.
type platform struct {
	*world
	section string
	id      func(n int64) string
	say     func(utterance) any
	album   func(photos ...[]byte)
	bubbles func(chat int64) []bubble
	// previewed is all that was shown of unfinished answers.
	previewed func() string
	signalled func() bool
	// downloads counts the files fetched, and reactions those that the bot has on show.
	downloads, reactions func() int
	// queued reports whether a message that say returned has the sign that it waits.
	queued func(message any) bool
	// refuseSends answers the sends whose content the function picks, by its name for the fault.
	refuseSends func(pick func(content string) string)
	// leave, if set, takes a user out of the group.
	leave func(user int64)
	// tidy fails the test if the fake refused a call or something is left behind.
	tidy func()
}

// platformBuilders gives each platform a group in which everyone is a member.
// Streaming starts off, so that a slow machine cannot show a preview where an answer is awaited.
var platformBuilders = map[string]func(*world) platform{"telegram": telegramPlatform, "feishu": feishuPlatform, "slack": slackPlatform, "discord": discordPlatform}

// onEveryPlatform runs a test of the contract.
func onEveryPlatform(t *testing.T, test func(p platform)) {
	onPlatforms(t, test, slices.Sorted(maps.Keys(platformBuilders))...)
}

// onBothPlatforms runs a test of the core over two platforms that differ enough.
func onBothPlatforms(t *testing.T, test func(p platform)) { onPlatforms(t, test, "telegram", "feishu") }

func onPlatforms(t *testing.T, test func(p platform), names ...string) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			p := platformBuilders[name](newWorld(t))
			test(p)
			p.tidy()
		})
	}
}

func (p platform) configure(keys obj) { p.set(p.section, keys) }

func (p platform) answerWith(text string) {
	p.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: text} })
}

func (p platform) transcript(chat int64) string {
	var texts []string
	for _, b := range p.bubbles(chat) {
		texts = append(texts, b.text)
	}
	return strings.Join(texts, "|")
}

func (p platform) see(chat int64, text string) (found bubble) {
	p.Helper()
	p.eventually(fmt.Sprintf("a message with %q", text), func() bool {
		all := p.bubbles(chat)
		i := slices.IndexFunc(all, func(b bubble) bool { return strings.Contains(b.text, text) })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

// exchange says something and returns the bot's next message there.
func (p platform) exchange(u utterance) bubble {
	p.Helper()
	chat := cmp.Or(u.chat, u.from, aMember)
	before := len(p.bubbles(chat))
	p.say(u)
	p.eventually(fmt.Sprintf("the answer to %q", u.text+u.name), func() bool { return len(p.bubbles(chat)) > before })
	return p.bubbles(chat)[before]
}

var tinyPNG = []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89")

const tinyPDF = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n" +
	"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]/Contents 4 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n" +
	"4 0 obj<</Length 39>>stream\nBT /F 12 Tf 9 50 Td (Total is 42) Tj ET\nendstream endobj\ntrailer<</Root 1 0 R>>\n"

func TestChatStreamsIntoOneMessage(t *testing.T) {
	for _, mode := range []string{"usual", "quiet"} {
		t.Run(mode, func(t *testing.T) {
			onEveryPlatform(t, func(p platform) {
				p.configure(obj{"streaming": true, "quiet": mode == "quiet"})
				want := map[string]string{"usual": "list_files", "quiet": "Looking."}[mode]
				gate := make(chan struct{})
				p.model.Script(func(r modeltest.Request) modeltest.Reply {
					if len(r.Results()) == 0 {
						return modeltest.Reply{Text: "Looking.", Calls: []modeltest.Call{{Name: "list_files", Arguments: "{}"}}}
					}
					select {
					case <-gate:
					case <-p.Context().Done():
					}
					return modeltest.Reply{Text: "Found none."}
				})
				p.start()
				for _, chat := range []int64{aMember, theGroup} {
					before := len(p.previewed())
					p.say(utterance{chat: chat, mention: chat < 0, text: "look"})
					p.eventually("a preview", func() bool { return strings.Contains(p.previewed()[before:], want) })
				}
				p.eventually("a sign of life", p.signalled)
				equal(p.world, "the tool is named", strings.Contains(p.previewed(), "list_files"), mode == "usual")
				close(gate)
				for _, chat := range []int64{aMember, theGroup} {
					p.see(chat, "Found none.")
					equal(p.world, "messages", p.transcript(chat), "Looking.\n\nFound none.")
				}
			})
		})
	}
}

func TestChatLongAnswerArrivesOnceThroughA429(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		var lines []string
		for i := range 700 {
			lines = append(lines, fmt.Sprintf("line%03d 这是很长的一行中文代码注释内容", i))
		}
		p.answerWith("```go\n" + strings.Join(lines, "\n") + "\n```")
		var refused atomic.Bool
		p.refuseSends(func(content string) string {
			if strings.Contains(content, "line699") && !refused.Swap(true) {
				return "rate"
			}
			return ""
		})
		p.start()
		p.say(utterance{text: "code"})
		p.see(aMember, "line699")
		equal(p.world, "lines", strings.Join(regexp.MustCompile(`line\d+ \p{Han}+`).FindAllString(p.transcript(aMember), -1), "\n"), strings.Join(lines, "\n"))
		equal(p.world, "it was split", len(p.bubbles(aMember)) > 1, true)
		for _, b := range p.bubbles(aMember) {
			equal(p.world, "a part opens the code", regexp.MustCompile("^(```go\n|<pre><code class=\"language-go\">)line").MatchString(b.markup), true)
		}
	})
}

func TestChatRefusedMarkupGoesAsPlainText(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.answerWith("**Bold** and [a link](https://example.com)")
		p.refuseSends(func(content string) string {
			if strings.Contains(content, "<b>") || strings.Contains(content, "**") {
				return "markup"
			}
			return ""
		})
		p.start()
		equal(p.world, "answer", p.exchange(utterance{text: "hi"}).markup, "Bold and a link (https://example.com)")
	})
}

func TestChatFaultsStayInTheirChat(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		var tries sync.Map
		p.refuseSends(func(content string) string {
			for _, fault := range []string{"flood", "blocked"} {
				if strings.Contains(content, fault) {
					if _, again := tries.LoadOrStore(fault, true); again {
						p.Errorf("the send was repeated after %s", fault)
					}
					return fault
				}
			}
			return ""
		})
		p.start()
		p.say(utterance{from: anOwner, text: "flood"})
		p.awaitLog("will be retried")
		p.say(utterance{from: anOwner, text: "behind"})
		p.say(utterance{text: "blocked"})
		p.awaitLog("cannot be delivered")
		equal(p.world, "answer", p.exchange(utterance{text: "back"}).text, "echo: back")
		equal(p.world, "the closed chat", p.transcript(anOwner), "")
	})
}

func TestChatGroups(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.start()
		in := func(u utterance) utterance { u.chat = theGroup; return u }
		p.say(in(utterance{text: "chatter"}))
		p.say(in(utterance{text: "/ban someone"}))
		p.say(in(utterance{text: "beep", mention: true, byBot: true}))
		p.say(utterance{from: aStranger, chat: -200, text: "unlisted group", mention: true})
		first := p.exchange(in(utterance{from: aStranger, text: "hello", mention: true}))
		equal(p.world, "answer", first.text, "echo: hello")
		equal(p.world, "the speaker is named", regexp.MustCompile(`speaker: (User99|Name-stranger)`).MatchString(p.lastRequest().Last().Text), true)
		p.exchange(in(utterance{text: "go on", replyTo: first.handle}))
		p.contains(p.lastRequest().Said(), ": echo: hello", "go on")

		file := p.say(in(utterance{from: anOwner, kind: "document", name: "plan.txt", data: []byte("ship on Friday")}))
		p.exchange(in(utterance{text: "when?", mention: true, replyTo: file}))
		p.contains(p.lastRequest().Said(), "ship on Friday", "when?")
		p.contains(p.exchange(in(utterance{text: "/new", mention: true})).text, "new conversation")
		p.contains(p.exchange(in(utterance{text: "/status"})).text, "Assistant")
		equal(p.world, "model requests", len(p.model.Requests()), 3)
		equal(p.world, "the unlisted group", p.transcript(-200), "")
	})
}

func TestChatTopicsHaveTheirOwnHistoryAndAssistant(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.agent["assistants"] = obj{"default": obj{"models": []string{"main"}}, "poet": obj{"models": []string{"main"}, "prompt": "Speak in verse."}}
		p.configure(obj{"chats": obj{p.id(theGroup) + "/" + p.id(1008): obj{"assistant": "poet", "respondTo": "all"}}})
		p.start()
		equal(p.world, "topic", p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: "apples"}).topic, 1007)
		equal(p.world, "topic", p.exchange(utterance{chat: theGroup, topic: 1008, text: "pears"}).topic, 1008)
		p.contains(p.lastRequest().System, "Speak in verse.")
		p.lacks(string(p.lastRequest().Body), "apples")

		p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: `write_file {"path":"a.txt","content":"x"}`})
		p.contains(string(p.lastRequest().Body), "echo: apples")
		p.lacks(string(p.lastRequest().Body), "pears", "verse")
		sent := p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: `send_file {"path":"a.txt"}`})
		equal(p.world, "the file and its topic", fmt.Sprint(string(sent.file), sent.topic), "x1007")
	})
}

func TestChatFilesInAndOut(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.agent["limits"] = obj{"attachmentBytes": 1024}
		p.start()
		p.album(tinyPNG, tinyPNG, tinyPNG)
		p.see(aMember, "echo:")
		equal(p.world, "turns and pictures", fmt.Sprint(len(p.model.Requests()), p.lastRequest().Last().Media), "1 3")

		p.exchange(utterance{kind: "document", name: "../../my notes.txt", data: []byte("buy milk")})
		p.contains(p.lastRequest().Said(), "attachments/my_notes.txt", "buy milk")
		p.contains(p.exchange(utterance{kind: "document", name: "big.bin", data: make([]byte, 2000)}).text, "could not read", "big.bin", "1 KiB")
		p.contains(p.exchange(utterance{kind: "voice", data: []byte("OggS")}).text, "no transcription service")

		p.exchange(utterance{kind: "document", name: "dot.png", data: tinyPNG})
		equal(p.world, "the picture", string(p.exchange(utterance{text: `send_file {"path":"attachments/dot.png"}`}).file), string(tinyPNG))
	})
}

func TestChatShowsImagesFromTools(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		server := mcp.NewServer(&mcp.Implementation{Name: "charts", Version: "1"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "draw"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: tinyPNG}}}, nil, nil
		})
		charts := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
		defer charts.Close()
		defer p.kill()
		p.write("config/mcp.json", obj{"mcpServers": obj{"charts": obj{"url": charts.URL}}})
		p.start()
		p.say(utterance{text: "mcp_charts__draw {}"})
		p.see(aMember, "got:")
		p.eventually("the picture", func() bool {
			return slices.ContainsFunc(p.bubbles(aMember), func(b bubble) bool { return string(b.file) == string(tinyPNG) })
		})
	})
}

func TestChatVoiceAndPDF(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.agent["transcription"] = obj{"baseUrl": p.model.URL + "/v1", "apiKey": modeltest.Key}
		p.start()
		p.contains(p.exchange(utterance{kind: "voice", data: []byte("call me back")}).text, "transcribed", "call me back")
		want := "Total is 42"
		if _, err := exec.LookPath("/usr/bin/pdftotext"); err != nil {
			want = "pdftotext (poppler-utils) is not installed"
		}
		p.contains(p.exchange(utterance{kind: "document", name: "bill.pdf", data: []byte(tinyPDF)}).text, want)
	})
}

func TestChatApprovalButtons(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": "confirm"}}})
		p.start()
		p.say(utterance{chat: theGroup, topic: 1007, mention: true, text: `write_file {"path":"a.txt","content":"x"}`})
		question := p.see(theGroup, "May I run")
		equal(p.world, "buttons", fmt.Sprint(question.buttons), "[Approve Deny]")
		p.contains(question.press(aStranger, 0), "for someone else")
		question.press(aMember, 0)
		equal(p.world, "buttons left", len(p.see(theGroup, "Approved by").buttons), 0)
		p.see(theGroup, "Wrote 1 bytes")
		p.contains(question.press(aMember, 0), "answered already")

		p.exchange(utterance{text: `write_file {"path":"b.txt","content":"x"}`}).press(aMember, 1)
		p.see(aMember, "Denied by")
		p.lacks(p.see(aMember, "got:").text, "Wrote")
	})
}

func TestChatQuestionsAndPairing(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.start()
		question := p.exchange(utterance{text: `ask_user {"question":"Which?","options":["red","blue"]}`})
		equal(p.world, "buttons", fmt.Sprint(question.buttons), "[red blue]")
		question.press(aMember, 1)
		p.see(aMember, "got: blue")
		p.see(aMember, "Answered by")
		question = p.exchange(utterance{chat: theGroup, mention: true, text: `ask_user {"question":"When?"}`})
		p.say(utterance{chat: theGroup, text: "at noon", replyTo: question.handle})
		p.see(theGroup, "got: at noon")

		p.exchange(utterance{from: anOwner, text: "hi"})
		p.contains(p.exchange(utterance{from: aStranger, text: "hi"}).text, "pairing code")
		request := p.see(anOwner, "asks to use")
		p.contains(request.press(aMember, 0), "not allowed")
		request.press(anOwner, 0)
		p.see(anOwner, "was let in")
		p.see(aStranger, "role member")
	})
}

func TestChatLanguageSetting(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"language": "zh"})
		p.start()
		equal(p.world, "answer", p.exchange(utterance{text: "/new"}).text, "已开始新的对话。")
	})
}

func TestChatPreviewIsFinishedAfterACrash(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"streaming": true})
		release := p.hold()
		p.start()
		p.say(utterance{chat: theGroup, mention: true, text: "slow answer"})
		p.eventually("a preview", func() bool { return p.previewed() != "" })
		p.exchange(utterance{chat: theGroup, text: "/status"}) // it passes the gate after the preview is recorded
		p.see(theGroup, "Assistant")
		p.kill()
		release()
		p.start()
		p.see(theGroup, "echo: slow answer")
		// The kill may repeat the status, which had only just been sent.
		equal(p.world, "answers and previews in "+p.transcript(theGroup), strings.Count(p.transcript(theGroup), "echo:"), 1)
	})
}
