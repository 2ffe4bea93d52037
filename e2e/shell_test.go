//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func shellLine(command string) string { return "shell " + toJSON(obj{"command": command}) }

// shellChat gives the member a shell in that kind of sandbox.
func (w *world) shellChat(sandbox obj) chat {
	w.env = append(w.env, "OUR_SECRET=envCanaryToken")
	w.write("config/tools.json", obj{"sandbox": sandbox, "policy": []obj{{"tools": "shell", "decision": "allow"}}})
	return w.quietChat()
}

// commandsWith counts the processes whose arguments end with a text.
func commandsWith(ending string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.HasSuffix(string(line), ending+"\x00") {
			n++
		}
	}
	return n
}

// checkShell holds in every mode.
func checkShell(t *testing.T, mode string, prepare func(*world)) {
	t.Run("output", func(t *testing.T) {
		w := newWorld(t)
		prepare(w)
		c := w.shellChat(obj{"mode": mode, "outputBytes": 1024})
		equal(w, "answer", c.ask(shellLine("echo apples >a; echo out; echo err >&2; exit 3")), "got: [exit code 3]\nout\nerr")
		equal(w, "the file", w.memberFile("a"), "apples\n")
		w.contains(c.ask(shellLine("seq 100000")), "got: 1\n2\n", "587871 bytes left out", "100000")
		w.lacks(c.ask(shellLine("env")), "OUR_SECRET")
	})
	for ending, seconds := range map[string]int{"timed out": 3, "Stopped.": 600, "kill": 600} {
		t.Run(ending, func(t *testing.T) {
			w := newWorld(t)
			prepare(w)
			c := w.shellChat(obj{"mode": mode, "timeoutSeconds": seconds})
			nap := fmt.Sprint("300.", w.webPort)
			c.say(shellLine(fmt.Sprintf("setsid sleep %s & (sleep %[1]s &); trap '' TERM; sleep %[1]s", nap)))
			w.eventually("three sleepers", func() bool { return commandsWith("sleep\x00"+nap) == 3 })
			switch ending {
			case "kill":
				w.kill()
				w.start()
				ending = "outcome is unknown"
			case "Stopped.":
				c.say("/stop")
			}
			c.await(ending)
			w.eventually("the sleepers to end", func() bool { return commandsWith("sleep\x00"+nap) == 0 })
		})
	}
}

func TestShellWithNoSandbox(t *testing.T) { checkShell(t, "none", func(*world) {}) }

func TestMissingBubblewrapIsNoneForAutoAndOtherwiseAnError(t *testing.T) {
	w := newWorld(t)
	w.env[0] = "PATH=" + w.home
	c := w.quietChat()
	w.awaitLog("sandbox mode is none")
	w.lacks(c.ask("/tools"), "shell")

	w.reconfigure("tools.json", obj{"sandbox": obj{"mode": "bwrap"}})
	w.awaitLog("the sandbox does not work")
	w.eventually("the shell to be listed", func() bool { return strings.Contains(c.ask("/tools"), "shell") })
	w.contains(c.ask(shellLine("echo ran >a")), "bubblewrap is not installed")
	equal(w, "the file", w.memberFile("a"), "")
}

func TestModelAndDoctorAreToldWhatTheShellHas(t *testing.T) {
	w := newWorld(t)
	w.write("bin/jq", "")
	w.must(os.Chmod(filepath.Join(w.dir, "bin/jq"), 0o700))
	w.env[0] = "PATH=" + filepath.Join(w.dir, "bin")
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "none", "timeoutSeconds": 45}})
	w.quietChat().ask("hi")
	w.lacks(w.lastBody(), "The shell", "nohup")

	owner := w.telegramChat(tgOwner)
	owner.ask("hi")
	before := w.lastRequest().System
	w.contains(before, "The shell runs on the server, with its network. It has jq, no Python.")
	w.contains(w.lastBody(), "for up to 45 s", "nohup")
	w.kill()
	w.start()
	owner.ask("hi again")
	equal(w, "the prompt after a restart", w.lastRequest().System, before)
	report, _, _ := w.try("", "doctor")
	w.contains(report, "the shell lacks python3, matplotlib", "a CJK font", "apt install python3 python3-matplotlib", "deploy/sandbox")

	for image, want := range map[string]string{"debian": "Its image may lack Python", "localhost/parley-sandbox:2": "It has python3 (matplotlib"} {
		w.reconfigure("tools.json", obj{"sandbox": obj{"mode": "docker", "image": image}})
		w.eventually("the line for "+image, func() bool {
			owner.ask("hi")
			return strings.Contains(w.lastRequest().System, "The shell has no network. "+want)
		})
	}
}

func TestATasksCommandIsNotRunAgainAfterACrash(t *testing.T) {
	for name, background := range map[string]bool{"foreground": false, "background": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := w.shellChat(obj{"mode": "none"})
			nap := fmt.Sprint("300.", w.webPort)
			c.say(delegation(shellLine("echo paid >>ledger; sleep "+nap), background))
			w.eventually("the command", func() bool { return commandsWith("sleep\x00"+nap) == 1 })
			w.kill()
			w.start()
			c.await("outcome is unknown")
			w.crash()
			equal(w, "the next answer", c.ask("next"), "echo: next")
			equal(w, "results", strings.Count(strings.Join(c.heard(), "|"), "outcome is unknown"), 1)
			equal(w, "the side effect", w.memberFile("ledger"), "paid\n")
		})
	}
}
