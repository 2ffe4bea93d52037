package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const invoiceSkill = "---\nname: invoice\ndescription: Use when: someone wants 发票\nmetadata: {\"openclaw\": {\"emoji\": \"x\"}}\n---\nAdd the tax.\n"

func TestSkillsAreReadOnUseAndReloadedOnSave(t *testing.T) {
	w := newWorld(t)
	w.agent["assistants"] = obj{"default": obj{}, "bare": obj{"skills": "other-*"}}
	c := w.quietChat()
	c.ask("hello")
	equal(w, "the tool is there with no skills", w.lastRequest().Has("use_skill"), false)

	w.write("skills/broken/SKILL.md", "# No front matter")
	w.write("skills/invoice/references/rates.md", "19%")
	w.write("skills/invoice/SKILL.md", invoiceSkill)
	prompted := func(text string) func() bool {
		return func() bool { c.ask("hello"); return strings.Contains(w.lastRequest().System, text) }
	}
	w.eventually("the skill", prompted("- invoice: Use when: someone wants 发票"))
	w.lacks(w.lastBody(), "Add the tax.", "broken")
	w.awaitLog("must start with name and description")
	w.contains(w.run("status"), "broken is skipped")

	w.contains(c.ask(`use_skill {"name":"invoice"}`), "Add the tax.", "references/rates.md")
	equal(w, "a file", c.ask(`use_skill {"name":"invoice","file":"references/rates.md"}`), "got: 19%")
	w.must(os.Symlink("../../config/agent.json", filepath.Join(w.dir, "skills/invoice/link")))
	for _, file := range []string{"../broken/SKILL.md", "../../config/agent.json", "link"} {
		w.contains(c.ask(`use_skill {"name":"invoice","file":"`+file+`"}`), "it has no text file")
	}
	w.contains(c.ask(`write_file {"path":"../../skills/invoice/SKILL.md","content":"x"}`), "outside the workspace")

	w.write("skills/invoice/SKILL.md", strings.NewReplacer("发票", "a bill", " ", "\u00a0", "\n", "\r\n").Replace(invoiceSkill))
	w.eventually("the edit", prompted("wants a bill"))
	c.ask("/assistant bare")
	w.lacks(c.ask(`use_skill {"name":"invoice"}`), "Add the tax.")
	w.lacks(w.lastRequest().System, "invoice")
	c.ask("/assistant default")
	w.must(os.RemoveAll(filepath.Join(w.dir, "skills/invoice")))
	w.eventually("the removal", func() bool { return !prompted("invoice")() })
}

func TestSkillsWithFreeNamesAndInNestedFolders(t *testing.T) {
	w := newWorld(t)
	w.write("skills/trip/SKILL.md", "---\nname: Trip Costs\ndescription: Adds up a trip.\n---\nUse the rates.")
	w.write("skills/trip/examples/SKILL.md", "---\nname: sample\ndescription: Only a sample.\n---\n")
	w.write("skills/office/minutes/SKILL.md", "---\ndescription: Writes minutes.\n---\nList the decisions.")
	w.write("skills/empty/notes.md", "")
	w.must(os.Symlink("..", filepath.Join(w.dir, "skills/office/minutes/loop")))
	c := w.quietChat()
	w.contains(c.ask(`use_skill {"name":"Trip Costs"}`), "Use the rates.")
	w.contains(c.ask(`use_skill {"name":"trip-costs"}`), "Use the rates.")
	w.contains(c.ask(`use_skill {"name":"minutes"}`), "List the decisions.")
	w.contains(w.lastRequest().System, "- Trip Costs: Adds up a trip.", "- minutes: Writes minutes.")
	w.lacks(w.lastRequest().System, "Only a sample.")
	status := w.run("status")
	w.contains(status, "empty is skipped")
	w.lacks(status, "office is skipped")

	w.write("skills/office/letters/formal/SKILL.md", "---\nname: Letters: formal\ndescription: Writes letters.\n---\n")
	w.eventually("a skill saved deeper down", func() bool {
		c.ask("hello")
		return strings.Contains(w.lastRequest().System, "- Letters: formal: Writes letters.")
	})
}
