package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// tell is exchange for plain text, with the mention that a group needs.
func (p platform) tell(from, chat int64, text string) string {
	p.Helper()
	return p.exchange(utterance{from: from, chat: chat, mention: chat < 0, text: text}).text
}

func TestMemoryIsAPersonsOrAGroups(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.configure(obj{"language": "en"})
		p.start()
		p.tell(aMember, 0, `memory_save {"text":"我是素食主义者"}`)
		p.tell(aMember, theGroup, `memory_save {"text":"周五吃素食"}`)
		for _, asker := range []struct {
			from, chat int64
			want       string
		}{
			{aMember, 0, "#1 我是素食主义者"}, {aMember, theGroup, "#2 周五吃素食"}, {anOwner, theGroup, "#2 周五吃素食"},
			{anOwner, 0, "No note matches. An empty query lists the latest."},
		} {
			equal(p.world, "notes", p.tell(asker.from, asker.chat, `memory_search {"query":"素食"}`), "got: "+asker.want)
			equal(p.world, "the private note is in the prompt", strings.Contains(p.lastBody(), "主义者"), asker.want[1] == '1')
		}
		equal(p.world, "by another", p.tell(anOwner, 0, "/memory delete 1 2"), "Deleted 0.")
		p.contains(p.tell(aMember, 0, "/memory delete the 1 about food"), "/memory delete ID")
		p.contains(p.tell(aMember, 0, "/memory"), "我是素食主义者")
		equal(p.world, "by its owner", p.tell(aMember, 0, "/memory Delete #1，2"), "Deleted 1.")
		equal(p.world, "list", p.tell(aMember, 0, "/memory"), "There are no notes here.")

		p.say(utterance{chat: theGroup, mention: true, text: `memory_forget {"id":2}`})
		p.eventually("the question", func() bool { all := p.bubbles(theGroup); return len(all[len(all)-1].buttons) > 0 })
		all := p.bubbles(theGroup)
		all[len(all)-1].press(aMember, 0)
		p.see(theGroup, "Forgotten.")
		equal(p.world, "the group's list", p.tell(aMember, theGroup, "/memory"), "There are no notes here.")
	})
}

func TestMemoryAndHistoryOutlastCompaction(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.ask("门锁密码是 4711")
	before := w.lastRequest()
	c.ask(`memory_save {"text":"I am vegetarian"}`)
	c.ask("Any vegetarian ideas?")
	after := w.lastRequest()
	equal(w, "the prompt's prefix", after.System+after.Messages[0].Text, before.System+before.Messages[0].Text)
	w.contains(after.Last().Text, "#1 I am vegetarian")
	c.ask("What time is it?")
	w.lacks(w.lastRequest().Last().Text, "vegetarian")

	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "A summary."} })
	c.ask("/compact")
	w.model.Script(modeltest.Echo)
	c.ask("晚饭做什么？")
	w.lacks(w.lastBody(), "4711")
	w.contains(w.lastRequest().Last().Text, "#1 I am vegetarian")
	w.contains(c.ask(`history_search {"query":"密码"}`), "user User2: 门锁密码是 4711")
	w.lacks(w.telegramChat(tgOwner).ask(`history_search {"query":"密码"}`), "4711")
}

func TestMemoryImport(t *testing.T) {
	w := newWorld(t)
	w.save()
	w.write("MEMORY.md", "# Memory\r\n\r\n## 饮食\r\n- 不吃香菜\r\n- Likes tea\r\n")
	file := filepath.Join(w.dir, "MEMORY.md")
	equal(w, "first", w.run("memory", "import", file, "--person", "telegram:2"), "Imported 2 notes for telegram:2; 0 were known already.")
	c := w.quietChat()
	equal(w, "again", w.run("memory", "import", file, "--person", "telegram:2"), "Imported 0 notes for telegram:2; 2 were known already.")
	w.contains(w.fails("memory", "import", file, "--person", "nobody"), "nobody is known")
	w.contains(c.ask("/memory 香菜"), "#1 饮食: 不吃香菜")
	equal(w, "the operator's", w.run("ask", "/memory"), "There are no notes here.")
	w.run("pair", "link", "local", "telegram:2")
	w.contains(w.run("ask", "/memory tea"), "Likes tea")
}

func TestForgetLeavesOnlyWhatGroupsHold(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	for _, line := range []string{`memory_save {"text":"zanzibar"}`, `write_file {"path":"a","content":"zanzibar"}`,
		`schedule {"action":"add","reminder":"zanzibar","every":"1h"}`, "/timezone Asia/Tokyo"} {
		p.tell(aMember, 0, line)
	}
	p.tell(aMember, theGroup, `memory_save {"text":"shared"}`)
	p.tell(anOwner, 0, `memory_save {"text":"mine"}`)
	p.eventually("the turns to end", func() bool {
		return strings.Contains(strings.Join(strings.Fields(p.run("status", "--json")), ""), `"runningTurns":0`)
	})

	p.contains(p.fails("forget", "nobody"), "nobody is known")
	p.contains(p.run("forget", "telegram:2"), "1 sessions with their files, 1 notes, 1 schedules, 0 grants", "remain in these groups:\n  telegram__", "-100")
	p.must(filepath.WalkDir(p.dir, func(path string, e fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "zanzibar") {
			p.Errorf("%s still holds what was erased", path)
		}
		return err
	}))
	p.lacks(p.tell(aMember, 0, "/timezone"), "Tokyo")
	equal(p.world, "schedules", p.tell(aMember, 0, "/schedules"), "You have no schedules here.")
	p.tell(aMember, 0, "hello")
	equal(p.world, "messages in the prompt", len(p.lastRequest().Messages), 1)
	p.contains(p.tell(aMember, theGroup, "/memory"), "shared")
	p.contains(p.tell(anOwner, 0, "/memory"), "mine")
}
