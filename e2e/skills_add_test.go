//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// weatherSkill has its metadata as OpenClaw's own skills do.
const weatherSkill = `---
name: weather
description: 查天气
metadata:
  {
    "openclaw":
      {
        "os": ["linux", "darwin"],
        "requires": { "bins": ["sh", "no-such-gauge"], "anyBins": ["no-such-vane", "cat"], "env": ["WEATHER_KEY"], "config": ["a.b"] },
      },
  }
---
Run {baseDir}/scripts/now.sh.
`

const releaseSkill = "---\ndescription: Cuts a release.\nwhen_to_use: On Fridays: never\nargument-hint: [version] [notes]\ndisable-model-invocation: true\n---\n" +
	"Release $ARGUMENTS after !`git status`, as ${CLAUDE_SKILL_DIR}/steps.md says.\n"

// inSource runs commands in a folder that holds two good skills and a bad one, and returns the folder.
func (w *world) inSource(script string) string {
	w.Helper()
	w.write("../source/skills/weather/SKILL.md", weatherSkill)
	w.write("../source/skills/weather/scripts/now.sh", "#!/bin/sh\necho \"sunny ${#WEATHER_KEY} $WEATHER_KEY\"\n")
	w.write("../source/.claude/skills/release/SKILL.md", releaseSkill)
	w.write("../source/broken/SKILL.md", "# No front matter")
	w.write("../outside.txt", "not the skill's")
	cmd := exec.Command("sh", "-ec", "ln -s ../../../outside.txt skills/weather/out; ln -s scripts/now.sh skills/weather/in.sh; "+script)
	cmd.Dir, cmd.Env = filepath.Join(w.home, "source"), w.env
	if out, err := cmd.CombinedOutput(); err != nil {
		w.Fatalf("%v: %s", err, out)
	}
	return cmd.Dir
}

func (w *world) zipOf(name string, files map[string]string) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for path, content := range files {
		part, err := archive.Create(path)
		w.must(err)
		fmt.Fprint(part, content)
	}
	w.must(archive.Close())
	w.write("../"+name, file.String())
	return filepath.Join(w.home, name)
}

func TestSkillsAreAddedFromEachKindOfSource(t *testing.T) {
	for kind, prepare := range map[string]func(*world) string{
		"folder": func(w *world) string { return w.inSource("") },
		"tar.gz": func(w *world) string { return w.inSource("tar czf ../all.tar.gz .") + "/../all.tar.gz" },
		"url": func(w *world) string {
			w.inSource("tar czf ../all.tar.gz .")
			site := httptest.NewServer(http.FileServer(http.Dir(w.home)))
			w.Cleanup(site.Close)
			return site.URL + "/all.tar.gz"
		},
		"git": func(w *world) string {
			if _, err := os.Stat("/usr/bin/git"); err != nil {
				w.Skip("git is not installed")
			}
			return "file://" + w.inSource("git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm a; git tag v1") + "#v1"
		},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			w.save()
			source := prepare(w)
			for answer, want := range map[string]string{"": "add --yes", "n\n": "nothing was installed"} {
				shown, said, err := w.try(answer, "skills", "add", source)
				w.contains(shown, "weather: 查天气", "scripts/now.sh (script)", "needs sh, no-such-gauge", "in the skill: out", "release: Cuts a release.")
				w.contains(said, want, "broken/SKILL.md is skipped")
				equal(w, "failed, with nothing installed", err != nil && w.read("skills/weather/SKILL.md") == "", true)
			}
			shown, _, err := w.try("y\n", "skills", "add", source)
			w.must(err)
			w.contains(shown, "Installed release", "It lacks the program no-such-gauge, the variable WEATHER_KEY.")
			equal(w, "the skill", w.read("skills/weather/SKILL.md"), weatherSkill)
			w.contains(w.read("skills/weather/in.sh"), "sunny")
			equal(w, "the link out", w.read("skills/weather/out"), "")

			w.write("skills/weather/stale.md", "old")
			w.contains(w.fails("skills", "add", "--yes", source), "installed already", "--replace")
			w.contains(w.fails("skills", "add", "--only", "rain", source), `no skill named "rain"`)
			w.lacks(w.run("skills", "add", "--yes", "--replace", "--only", "weather", source), "release")
			equal(w, "a file of the old version", w.read("skills/weather/stale.md"), "")
			w.run("skills", "remove", "Weather")
			w.contains(w.fails("skills", "remove", ".."), "no skill named")
			list := w.run("skills", "list")
			w.contains(list, "release")
			w.lacks(list, "weather")
		})
	}
}

func TestBadSkillSourcesInstallNothing(t *testing.T) {
	w := newWorld(t)
	w.save()
	many := map[string]string{"SKILL.md": invoiceSkill}
	for i := range 2000 {
		many[fmt.Sprint(i)] = ""
	}
	w.write("../notes.txt", "text")
	w.write("../cut.zip", "PK\x03\x04")
	for source, want := range map[string]string{
		w.zipOf("up.zip", map[string]string{"SKILL.md": invoiceSkill, `..\up.txt`: ""}):                     "outside its folder",
		w.zipOf("big.zip", map[string]string{"SKILL.md": invoiceSkill, "big": strings.Repeat("0", 33<<20)}): "may hold 32 MiB",
		w.zipOf("many.zip", many):                            "2000 files",
		w.zipOf("none.zip", map[string]string{"README": ""}): "no usable skill",
		"notes.txt":                  "neither zip nor tar.gz",
		"cut.zip":                    "not a valid zip",
		"nowhere":                    "give a folder",
		"file://" + w.home + "/none": "git could not",
	} {
		w.contains(w.fails("skills", "add", "--yes", source), want)
	}
	equal(w, "the skills", w.run("skills", "list", "--json"), "[]")

	w.run("skills", "add", "--yes", w.zipOf("release.skill", map[string]string{"SKILL.md": releaseSkill, `docs\步骤.md`: "one", "__MACOSX/._SKILL.md": ""}))
	equal(w, "a file from Windows", w.read("skills/release/docs/步骤.md"), "one")
}

func TestSkillsFromOtherAgentsWorkAndSayWhatTheyLack(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "OUR_KEY=skillCanaryToken")
	w.agent["assistants"] = obj{"default": obj{}, "bare": obj{"skills": "release"}}
	tools := obj{"sandbox": obj{"mode": "none"}, "policy": []obj{{"tools": "shell", "decision": "allow"}}}
	w.write("config/tools.json", tools)
	member, owner := w.quietChat(), w.telegramChat(tgOwner)
	w.run("skills", "add", "--yes", w.inSource("mkdir skills/weather/data; for i in $(seq 120); do : >skills/weather/data/$i; done"))
	use := func(c chat, input string) string {
		c.ask("use_skill " + input)
		return w.lastRequest().Results()[0]
	}
	script := filepath.Join(w.dir, "skills/weather/scripts/now.sh")
	w.contains(use(owner, `{"name":"weather"}`), "Missing here: the program no-such-gauge, the variable WEATHER_KEY.", "Run "+script, "The list is cut: 22 more")
	equal(w, "a folder", use(owner, `{"name":"weather","file":"{baseDir}/scripts/"}`), "scripts/now.sh")
	w.contains(use(owner, `{"name":"release"}`), filepath.Join(w.dir, "skills/release/steps.md"), "$ARGUMENTS stands for", "have not been run")
	w.contains(w.lastRequest().System, "- release: Cuts a release. On Fridays: never (Only if the user asks")
	report, _, _ := w.try("", "doctor")
	for _, shown := range []string{report, w.run("skills", "list")} {
		w.contains(shown, "the program no-such-gauge, the variable WEATHER_KEY")
	}

	tools["skills"] = obj{"weather": obj{"env": obj{"WEATHER_KEY": "${OUR_KEY}"}}}
	w.reconfigure("tools.json", tools)
	w.kill()
	w.start()
	run := "shell " + toJSON(obj{"command": script})
	w.lacks(w.run("skills", "list"), "WEATHER_KEY")
	w.contains(use(owner, `{"name":"weather"}`), "no-such-gauge. ", "not to be shown: WEATHER_KEY")
	w.contains(owner.ask(run), "sunny 16")
	w.contains(use(member, `{"name":"weather"}`), "the variable WEATHER_KEY")
	w.contains(member.ask(run), "sunny 0")
	owner.ask("/assistant bare")
	w.contains(owner.ask(run), "sunny 0")

	tools["skills"] = obj{"weather": obj{"env": obj{"WEATHER_KEY": "${OUR_KEY}"}, "roles": "member"}}
	w.reconfigure("tools.json", tools)
	w.contains(member.ask(run), "sunny 16")
}
