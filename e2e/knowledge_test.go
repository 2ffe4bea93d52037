package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func TestTheHandbookFollowsItsFolder(t *testing.T) {
	w := newWorld(t).onFiles()
	c := w.quietChat()
	c.ask("hi")
	w.lacks(w.lastBody(), "knowledge", "handbook")
	client := w.toolClient("reader", "member")
	finds := func(query, want string) {
		w.Helper()
		w.eventually(query+" to find "+want, func() bool {
			return slices.Contains(client.toolNames(), "knowledge_search") && strings.Contains(client.text("knowledge_search", obj{"query": query}), want)
		})
	}
	in := func(name string) string { return filepath.Join(w.dir, "knowledge", name) }
	w.write("knowledge/hr/2027/leave.md", "\ufeff# Leave\r\n\r\n## 年假\r\n员工每年有十五天带薪假期。\r\n\r\n## Sickness\r\nBring a certificate.\r\n")
	w.write("knowledge/broken.docx", "PK\x03\x04 cut off")
	w.write("knowledge/~$lock.docx", "\x00\x01")
	w.write("knowledge/travel.docx", string(w.wordFile("Trains are reimbursed.")))
	w.write("knowledge/wifi.html", "<h1>Network</h1><p>Ask <b>reception</b>.</p>")
	finds("带薪假有几天", "[file: hr/2027/leave.md, heading: Leave > 年假]\n员工每年有十五天")
	finds("train", "[file: travel.docx]")
	finds(`reception" OR (`, "heading: Network]\nAsk **reception**.")
	w.contains(c.ask(`knowledge_search {"query":"certificates"}`), "Sickness")
	w.contains(w.run("status"), "knowledge/broken.docx")
	doctor, _, _ := w.try("", "doctor")
	w.contains(doctor, "knowledge/broken.docx")
	w.lacks(doctor, "lock.docx")
	equal(w, "a guest has the tool", slices.Contains(w.toolClient("visitor", "guest").toolNames(), "knowledge_search"), false)

	w.must(os.Rename(in("hr"), in("people")))
	finds("certificate", "file: people/2027/leave.md")
	w.write("knowledge/people/2027/leave.md", "Just phone in.")
	finds("phone", "Just phone in.")
	finds("certificate", "No passage")

	w.kill()
	w.must(os.Remove(in("travel.docx")))
	w.write("knowledge/parking.txt", "Bicycles go in the yard.")
	w.contains(w.run("ask", `knowledge_search {"query":"bicycle train"}`), "yard")
	w.start()
	w.contains(c.ask(`knowledge_search {"query":"train"}`), "No passage")

	archive := filepath.Join(w.home, "backup.tar.gz")
	w.run("backup", archive)
	w.must(os.RemoveAll(in("")))
	w.eventually("the tool to go", func() bool { c.ask("hi"); return !w.lastRequest().Has("knowledge_search") })
	w.stop()
	w.dir = filepath.Join(w.home, "restored")
	w.run("restore", archive)
	w.contains(w.run("ask", `knowledge_search {"query":"bicycle"}`), "yard")
}

func TestAssistantsChooseTheirKnowledge(t *testing.T) {
	w := newWorld(t)
	w.model.Embed(modeltest.Embedder{Topics: topics})
	w.embedWith("first")
	w.agent["assistants"] = obj{"default": obj{"knowledge": []string{"public/", "tpyo"}}, "hr": obj{"knowledge": "h*/**"}, "none": obj{"knowledge": []string{}}}
	w.write("knowledge/public/deep/days.md", "# Days off\n\n年假有十五天。")
	w.write("knowledge/publicity/days.md", "Holiday campaign")
	w.write("knowledge/hr/pay.md", strings.Repeat("# Days\n\nHoliday pay is confidential.\n\n", 600))
	c := w.quietChat()
	w.eventually("the vectors", func() bool { return strings.Contains(c.ask(`knowledge_search {"query":"vacation"}`), "十五天") })
	w.lacks(c.ask(`knowledge_search {"query":"holiday days"}`), "confidential", "campaign")
	w.lacks(w.toolClient("reader", "member").text("knowledge_search", obj{"query": "holiday"}), "confidential")
	doctor, _, _ := w.try("", "doctor")
	w.contains(doctor, `"tpyo" matches nothing`)

	w.model.Embed(modeltest.Embedder{Status: 503})
	w.contains(c.ask(`knowledge_search {"query":"days"}`), "十五天")
	c.ask("/assistant hr")
	found := c.ask(`knowledge_search {"query":"holiday days"}`)
	w.contains(found, "confidential")
	w.lacks(found, "十五天", "campaign")
	c.ask("/assistant none")
	c.ask("hi")
	equal(w, "it has the tool", w.lastRequest().Has("knowledge_search"), false)
}

func TestInAGroupTheHandbookFollowsTheSpeakersRole(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		const unlisted = -200
		p.configure(obj{"allowFrom": []string{p.id(aMember), "*"}})
		p.write("knowledge/假期.md", "# 年假\n\n员工每年有十五天。")
		p.start()
		p.contains(p.tell(aMember, unlisted, `knowledge_search {"query":"年假几天"}`), "假期.md", "十五天")
		p.tell(aStranger, unlisted, "hello")
		p.contains(p.lastRequest().Said(), "hello")
		equal(p.world, "a guest has the tool", p.lastRequest().Has("knowledge_search"), false)
	})
}
