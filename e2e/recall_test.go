package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	modeltest "github.com/parley/parley/internal/fake/model"
)

var topics = [][]string{{"peanut", "dinner", "花生", "晚饭"}, {"holiday", "vacation", "年假", "休息"}}

func (w *world) embedWith(model string) {
	w.agent["embeddings"] = obj{"baseUrl": w.model.URL + "/v1/", "apiKey": modeltest.Key, "model": model}
}

func (w *world) awaitEmbedded(model, text string) {
	w.Helper()
	w.eventually(text+" to be embedded", func() bool {
		return slices.ContainsFunc(w.model.Embedded(model), func(s string) bool { return strings.Contains(s, text) })
	})
}

// overfill takes the member's notes past the budget.
func (w *world) overfill() {
	var file strings.Builder
	for i := range 60 {
		fmt.Fprintf(&file, "- filler %d %s\n", i, strings.Repeat("x", 80))
	}
	w.write("MEMORY.md", file.String())
	w.run("memory", "import", filepath.Join(w.dir, "MEMORY.md"), "--person", "telegram:2")
}

func TestTheModelHasAllNotesWhileTheyFit(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	w.run("pair", "link", "local", "telegram:2")
	newest := func(message string) string { c.ask(message); return w.lastRequest().Last().Text }
	w.run("ask", `memory_save {"text":"Lives in Paris"}`)
	for i := range 8 {
		w.run("ask", fmt.Sprintf(`memory_save {"text":"对第%d种坚果过敏"}`, i))
	}
	w.contains(newest("Order dinner"), "all your notes", "#1 Lives in Paris", "#2 对第0种", "#9 对第7种")
	w.lacks(newest("Paris again"), "remember")

	w.contains(w.run("ask", `memory_save {"text":" lives in  paris. "}`), "#1. You had that note already.")
	w.contains(w.run("ask", `memory_save {"text":"Lives in Rome","replaces":77}`), "nothing was saved")
	w.contains(w.run("ask", `memory_save {"text":"Lives in Berlin","replaces":1}`), "#10. Note #1 is gone.")
	w.contains(w.telegramChat(tgOwner).ask(`memory_save {"text":"Lives in Oslo","replaces":10}`), "no note #10")
	w.run("ask", "/memory delete 2")
	w.kill()
	w.start()
	update := newest("Where am I?")
	w.contains(update, "no longer hold: #1 #2\n", "#10 Lives in Berlin")
	w.lacks(update, "坚果")
	w.lacks(newest("And now?"), "no longer", "remember")

	c.ask(`memory_save {"text":"Brief"}`)
	w.run("ask", "/memory delete 11")
	w.contains(newest("Saved here, deleted there"), "no longer hold: #11")

	c.ask("/new")
	w.contains(newest("Afresh"), "#10 Lives in Berlin", "#3 对第1种")
	w.lacks(w.lastBody(), "Paris", "Rome", "Oslo", "第0种", "no longer")
}

func TestNotesOutlastACompactionWithinATurn(t *testing.T) {
	w := newWorld(t)
	w.agent["models"].(obj)["main"].(obj)["contextTokens"] = 8000
	c := w.quietChat()
	c.ask(`memory_save {"text":"Allergic to peanuts"}`)
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: fmt.Sprint("Fine ", len(w.model.Requests()))}
	})
	for i := range 16 {
		c.ask(fmt.Sprint(i, strings.Repeat(" word", 600)))
		equal(w, "times that the note is shown", strings.Count(w.lastBody(), "#1 Allergic to peanuts"), 1)
	}
	w.contains(w.lastBody(), "Summary of the earlier")
}

func TestBeyondTheBudgetPinnedNotesStay(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.ask(`memory_save {"text":"Allergic to nuts","pinned":true}`)
	c.ask(`memory_save {"text":"对花生过敏","replaces":1}`)
	c.ask(`memory_save {"text":"Lives in Paris"}`)
	c.ask(`memory_save {"text":"Has a cat"}`)
	w.overfill()
	c.ask("/new")
	c.ask("How is my cat?")
	w.contains(w.lastRequest().Last().Text, "only a sample", "#2 对花生过敏", "#4 Has a cat")
	w.lacks(w.lastBody(), "Paris")
	w.contains(c.ask(`memory_save {"text":"Lives in Berlin"}`), "with replaces", "#3 Lives in Paris")
	w.contains(c.ask("/memory 花生"), "📌")
	c.ask(`memory_save {"text":"对花生过敏","pinned":false}`)
	c.ask("/new")
	c.ask("Hello")
	w.lacks(w.lastBody(), "花生")
}

func TestReplacingAGroupsNoteFollowsThePolicy(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.write("config/tools.json", obj{"policy": []obj{{"tools": "memory_forget", "roles": "member", "decision": "deny"}}})
	p.start()
	p.tell(anOwner, theGroup, `memory_save {"text":"Standup at nine"}`)
	p.contains(p.tell(aMember, theGroup, `memory_save {"text":"No standup","replaces":1}`), "nothing was saved")
	p.contains(p.tell(anOwner, theGroup, `memory_save {"text":"Standup at ten","replaces":1}`), "Note #1 is gone")
}

func TestNotesAreFoundByMeaning(t *testing.T) {
	w := newWorld(t)
	w.model.Embed(modeltest.Embedder{Topics: topics, MaxBytes: 600})
	c := w.quietChat()
	c.ask(`memory_save {"text":"Allergic to peanuts"}`)
	c.ask(`memory_save {"text":"` + strings.Repeat("long ", 300) + `"}`)
	w.overfill()
	w.embedWith("first")
	w.reconfigure("agent.json", w.agent)
	w.awaitEmbedded("first", "filler 59")
	c.ask("/new")
	c.ask("帮我订晚饭")
	w.contains(w.lastRequest().Last().Text, "#1 Allergic to peanuts")
	w.lacks(w.telegramChat(tgOwner).ask(`memory_search {"query":"dinner"}`), "peanuts")
	w.contains(w.run("usage", "--by", "model", "--person", "telegram:2"), "embeddings")

	w.model.Embed(modeltest.Embedder{Status: 503})
	c.ask(`memory_save {"text":"八月休年假"}`)
	w.contains(c.ask(`memory_search {"query":"peanut"}`), "Allergic")
	doctor, _, _ := w.try("", "doctor")
	w.contains(doctor, "HTTP 503", "by words only")
	w.kill()
	w.model.Embed(modeltest.Embedder{Topics: topics})
	w.start()
	w.contains(c.ask(`memory_search {"query":"vacation"}`), "八月休年假")

	w.embedWith("second")
	w.reconfigure("agent.json", w.agent)
	w.awaitEmbedded("second", "八月休年假")
	w.awaitEmbedded("second", "peanuts")
	w.eventually("the new vectors", func() bool { return strings.Contains(c.ask("/memory dinner"), "peanuts") })

	w.model.Embed(modeltest.Embedder{Delay: time.Hour})
	w.contains(c.ask(`memory_search {"query":"allergic"}`), "peanuts")

	vectors := func() (n int) {
		w.inDatabase(`SELECT count(vector) FROM note_vectors`, nil, &n)
		return n
	}
	equal(w, "there are vectors", vectors() > 0, true)
	w.eventually("the person to be forgotten", func() bool { // the last turn may still hold the session
		_, _, err := w.try("", "forget", "telegram:2")
		return err == nil
	})
	equal(w, "vectors of forgotten notes", vectors(), 0)
}

func TestHistorySearchCoversAPersonsPrivateChats(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.start()
		p.tell(aMember, 0, "门锁密码是 4711")
		p.tell(aMember, theGroup, "会议室密码是 1234")
		p.tell(anOwner, 0, "我的密码是 9999")
		const search = `history_search {"query":"密码"}`
		p.lacks(p.run("ask", search), "4711", "1234", "9999")
		member := "telegram:2"
		if len(p.telegram.Messages(0)) == 0 {
			member = "feishu:" + fsMember
		}
		p.run("pair", "link", "local", member)
		found := p.run("ask", search)
		p.contains(found, time.Now().Format("2006-"), "another chat", "4711")
		p.lacks(found, "1234", "9999")
		p.run("ask", "保险箱密码是 8080")
		p.contains(p.tell(aMember, 0, search), "8080")
		inGroup := p.tell(aMember, theGroup, search)
		p.contains(inGroup, "1234")
		p.lacks(inGroup, "4711", "8080", "9999")
	})
}
