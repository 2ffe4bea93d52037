package e2e

import (
	"bytes"
	"fmt"
	"html"
	"mime/multipart"
	"net/http"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func (w *world) memberVisit(name string) visitor {
	v := w.visitor()
	v.post(200, "/login", "token", w.token(name, "member"))
	return v
}

// awaitChat returns the chat's page once it has a text and no turn runs.
func (v visitor) awaitChat(text string) (page string) {
	v.Helper()
	v.eventually("the chat to show "+text, func() bool {
		page = v.get(200, "/chat")
		return strings.Contains(page, text) && !strings.Contains(page, `id="working"`)
	})
	return page
}

func fileLinks(page string) (links []string) {
	for _, m := range regexp.MustCompile(`href="(/chat/file.*?)"`).FindAllStringSubmatch(page, -1) {
		links = append(links, html.UnescapeString(m[1]))
	}
	return links
}

// sendTwice has the model send a.txt, rewrite it, send it again, and send a file that is not there.
func (w *world) sendTwice() {
	steps := []modeltest.Reply{
		callOf("write_file", `{"path":"a.txt","content":"first"}`), callOf("send_file", `{"path":"a.txt"}`),
		callOf("write_file", `{"path":"a.txt","content":"second"}`), callOf("send_file", `{"path":"a.txt"}`),
		callOf("send_file", `{"path":"missing.txt"}`), {Text: "All sent."},
	}
	w.model.Script(func(r modeltest.Request) modeltest.Reply { return steps[len(r.Results())] })
}

func TestConsoleFilesStayAsSentAndWithTheirPerson(t *testing.T) {
	w := newWorld(t).start()
	w.sendTwice()
	mei := w.memberVisit("mei")
	mei.post(204, "/chat/send", "text", "my secret plan")
	links := fileLinks(mei.awaitChat("All sent."))
	equal(w, "links", len(links), 2)
	equal(w, "the first file", mei.get(200, links[0]), "first")
	equal(w, "the second file", mei.get(200, links[1]), "second")

	id := mei.find("/chat", `name="chat" value="(.*?)"`)
	for _, other := range []visitor{w.memberVisit("bo"), w.operatorVisit()} {
		for _, path := range []string{links[0], "/chat?chat=" + id, "/chat/thread?chat=" + id} {
			w.contains(other.get(400, path), "no such conversation")
		}
		other.post(400, "/chat/send", "chat", id, "text", "hello")
		other.post(400, "/chat/command", "chat", id, "command", "/new")
		other.post(400, "/chats", "chat", id, "action", "delete")
		w.lacks(other.get(200, "/chats?q=secret"), "my secret plan")
	}

	w.stop()
	w.start()
	w.contains(mei.get(200, "/chats?q=secret"), "my secret plan")
	mei.post(200, "/chats", "chat", id, "action", "delete")
	mei.get(400, links[0])
}

func TestConsoleAsksWhetherARevokedNameIsTheSamePerson(t *testing.T) {
	w := newWorld(t).start()
	mei, owner := w.memberVisit("mei"), w.operatorVisit()
	mei.post(204, "/chat/send", "text", "my secret plan")
	mei.awaitChat("echo: my secret plan")
	chatOfNextHolder := func(person string) string {
		w.run("token", "revoke", "mei")
		form := []string{"action", "token", "id", "mei", "role", "member"}
		w.contains(owner.post(200, "/people", form...), "the same person?")
		made := owner.post(200, "/people", append(form, "person", person)...)
		token := regexp.MustCompile(`parley_[a-z0-9]+`).FindString(made)
		return w.visitor().post(200, "/login", "token", token)
	}
	w.contains(chatOfNextHolder("same"), "my secret plan")
	w.lacks(chatOfNextHolder("new"), "my secret plan")
}

func TestTelegramGetsEachFileAsItWasSent(t *testing.T) {
	w := newWorld(t)
	w.sendTwice()
	c := w.quietChat()
	c.say("send them")
	c.await("All sent.")
	var files []string
	w.eventually("both files", func() bool {
		files = nil
		for _, m := range w.telegram.Messages(tgMember) {
			if m.File != nil {
				files = append(files, m.FileName+": "+string(m.File))
			}
		}
		return len(files) >= 2
	})
	equal(w, "files", strings.Join(files, ", "), "a.txt: first, a.txt: second")
}

func TestConsoleLimitsEachUploadByItself(t *testing.T) {
	w := newWorld(t).start()
	v := w.memberVisit("mei")
	upload := func(megabytes ...int) int {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for i, size := range megabytes {
			file, err := form.CreateFormFile("files", fmt.Sprint("part", i, ".bin"))
			w.must(err)
			_, err = file.Write(make([]byte, size<<20))
			w.must(err)
		}
		w.must(form.Close())
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/chat/send", w.webPort), &body)
		w.must(err)
		req.Header.Set("Content-Type", form.FormDataContentType())
		resp, err := v.client.Do(req)
		w.must(err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	equal(w, "with one over the limit", upload(1, 26), 400)
	equal(w, "with both under it", upload(13, 13), 204)
	links := fileLinks(v.awaitChat("echo: "))
	equal(w, "links", len(links), 2)
	equal(w, "bytes", len(v.get(200, links[1])), 13<<20)
}

func TestConsolePagesThroughTheWholeHistory(t *testing.T) {
	w := newWorld(t).start()
	const turns, steps = 4, 30
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		step := len(r.Results())
		if step == steps {
			return modeltest.Reply{Text: "Done with " + r.Said()}
		}
		return callOf("write_file", toJSON(obj{"path": fmt.Sprint(step, ".txt"), "content": r.Said()}))
	})
	v := w.memberVisit("mei")
	for i := range turns {
		v.post(204, "/chat/send", "text", fmt.Sprint("job ", i))
		v.awaitChat(fmt.Sprint("Done with job ", i))
	}
	latest := v.get(200, "/chat")
	earlier := v.get(200, v.find("/chat", `href="([^"]*)">Earlier messages`))
	w.lacks(latest, `"typed">job 0`)
	w.contains(earlier, `"typed">job 0`, "Back to the latest")
	w.lacks(earlier, "Earlier messages")
	equal(w, "calls", strings.Count(earlier+latest, `class="tool"`), turns*steps)
	equal(w, "calls with their results", strings.Count(earlier+latest, "</code> · Wrote"), turns*steps)
}
