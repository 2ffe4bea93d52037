//go:build interop && linux

package e2e

import "testing"

func TestInteropSkillScriptsRunReadOnly(t *testing.T) {
	w := newWorld(t)
	w.needBubblewrap()
	w.agent["assistants"] = obj{"default": obj{"skills": "invoice"}}
	w.write("skills/invoice/SKILL.md", invoiceSkill)
	w.write("skills/invoice/scripts/sum.sh", "echo $(($1 + $2))")
	w.write("skills/other/SKILL.md", "---\nname: other\ndescription: Not chosen.\n---\n")
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "bwrap"}, "skills": obj{"invoice": obj{"env": obj{"RATE": 19}, "roles": "member"}}})
	c := w.quietChat()
	equal(w, "its variable", c.ask(shellLine("echo $RATE")), "got: 19")
	w.contains(c.ask(`use_skill {"name":"invoice"}`), "/skills/invoice: scripts/sum.sh")
	equal(w, "answer", c.ask(shellLine("sh /skills/invoice/scripts/sum.sh 40 2; ls /skills")), "got: 42\ninvoice")
	w.contains(c.ask(shellLine("echo x >/skills/invoice/SKILL.md")), "Read-only")
	w.contains(c.ask(shellLine("mkdir /skills/new")), "Read-only")
}
