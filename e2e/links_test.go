package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// answerAfterTools makes the model run a message's tool lines, and then answer with what follows "say:".
func (w *world) answerAfterTools(hold <-chan struct{}) {
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if _, answer, ok := strings.Cut(r.Said(), "say:"); ok && len(reply.Calls) == 0 {
			return modeltest.Reply{Text: answer, Hold: hold}
		}
		return reply
	})
}

func writeLine(name string) string {
	return "write_file " + toJSON(obj{"path": name, "content": "in " + name}) + "\n"
}

// files lists the content of the files in a chat. It first asks for an answer, which comes after all that is queued.
func (p platform) files(chat int64) string {
	p.Helper()
	mark := fmt.Sprint("mark ", len(p.bubbles(chat)))
	p.say(utterance{from: max(chat, 0), chat: chat, mention: chat == theGroup, text: "say:" + mark})
	p.see(chat, mark)
	var contents []string
	for _, b := range p.bubbles(chat) {
		if b.file != nil {
			contents = append(contents, string(b.file))
		}
	}
	return strings.Join(contents, "|")
}

func TestLinksToWorkspaceFilesAreSentOnce(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.answerAfterTools(nil)
		p.start()
		var writes, want []string
		for _, name := range []string{"a.txt", "b.txt", "out/c.txt", "d.txt", "销售 表.txt", "f (1).txt", "g h.txt", "100%.txt", "i_j.txt", "k.txt"} {
			writes, want = append(writes, writeLine(name)), append(want, "in "+name)
		}
		p.say(utterance{chat: theGroup, mention: true, text: strings.Join(writes, "") + writeLine("code.txt") + writeLine("more.txt") + `send_file {"path":"./a.txt"}` +
			"\nsay:[A](a.txt) ![B](sandbox:/b.txt \"title\") [C](./out/c.txt) [![D](/workspace/d.txt)](d.txt) [表](%E9%94%80%E5%94%AE%20表.txt) [F](<f (1).txt>)" +
			" [G](sandbox:/mnt/data/g h.txt) ![](100%.txt) [`I`](i\\_j.txt) [K](file:///workspace/k.txt#top) [web](https://example.com/a.txt)" +
			" `[x](code.txt)`\n\n```\n![y](code.txt)\n```"})
		answer := p.see(theGroup, "A B C D 表 F G")
		p.contains(answer.text, "100%.txt", "[x](code.txt)", "![y](code.txt)")
		p.contains(answer.text+answer.markup, "https://example.com/a.txt")
		p.lacks(answer.text, "sandbox:", "/workspace", "c.txt", "not sent")
		equal(p.world, "the files", p.files(theGroup), strings.Join(want, "|"))

		p.contains(p.exchange(utterance{text: "say:![Theirs](b.txt)"}).text, "Theirs (not sent: there is no such file")
		equal(p.world, "another conversation's files", p.files(aMember), "")
	})
}

func TestLinksSendOnlyWhatSendFileWould(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.answerAfterTools(nil)
		p.configure(obj{"language": "zh"})
		p.write("config/tools.json", obj{"policy": []obj{{"tools": "send_file", "roles": "owner", "decision": "deny"}}})
		p.write("private.txt", "not for a chat")
		p.start()
		p.contains(p.exchange(utterance{from: anOwner, text: writeLine("a.txt") + "say:[表](a.txt)"}).text, "表（未发送：此处不允许")
		equal(p.world, "denied files", p.files(anOwner), "")

		p.contains(p.exchange(utterance{text: `write_file {"path":"empty.txt","content":""}` + "\nsay:[空](empty.txt)"}).text, "空（未发送：文件为空")
		empty, _ := filepath.Glob(filepath.Join(p.dir, "workspaces/*/empty.txt"))
		private := filepath.Join(p.dir, "private.txt")
		p.must(os.Symlink(private, filepath.Join(filepath.Dir(empty[0]), "link.txt")))
		for _, target := range []string{"../../private.txt", "%2E%2E/%2E%2E/private.txt", private, "file://" + private, "link.txt", "gone.png", "."} {
			equal(p.world, target, p.exchange(utterance{text: "say:![图](" + target + ")"}).text, "图（未发送：本对话中没有这个文件）")
		}
		equal(p.world, "files from outside", p.files(aMember), "")
	})
}

func TestLinkedFileArrivesOnceAfterACrash(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.answerAfterTools(make(chan struct{}))
		p.start()
		p.say(utterance{text: writeLine("a.txt") + writeLine("b.txt") + `send_file {"path":"a.txt"}` + "\nsay:Here: [A](a.txt) [B](b.txt)"})
		p.awaitRequests(2)
		p.eventually("the first file", func() bool { return len(p.bubbles(aMember)) == 1 })
		p.run("status") // lets the delivery be recorded
		p.kill()
		p.answerAfterTools(nil)
		p.start()
		p.see(aMember, "Here: A B")
		equal(p.world, "the files", p.files(aMember), "in a.txt|in b.txt")
	})
}

func TestFetchedPictureGoesToTheChatOnlyIfSent(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		site := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(tinyPNG) }))
		defer site.Close()
		p.write("config/tools.json", obj{"webFetch": obj{"allow": []string{site.Listener.Addr().String()}}})
		p.answerAfterTools(nil)
		p.start()
		p.contains(p.exchange(utterance{text: `web_fetch {"url":"` + site.URL + `/dot.png"}`}).text, "saved as results/dot.png")
		p.contains(p.lastBody(), "image/png;base64,")
		equal(p.world, "after the fetch", p.files(aMember), "")
		p.exchange(utterance{text: "say:![dot](results/dot.png)"})
		equal(p.world, "after the link", p.files(aMember), string(tinyPNG))
	})
}
