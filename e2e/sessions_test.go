package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const openAliceLog = `{"type":"user","message":{"role":"user","content":"ancient"},"uuid":"1","parentUuid":null,"sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:00.000Z","provider":"human","cwd":"/app"}
{"type":"system","subtype":"compact_boundary","message":{"role":"system","content":"Conversation compacted"},"compactMetadata":{"trigger":"auto","preTokens":9},"uuid":"2","parentUuid":null,"sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:01.000Z","provider":"compaction","cwd":"/app"}
{"type":"user","isCompactSummary":true,"message":{"role":"user","content":"the gist"},"uuid":"3","parentUuid":"2","sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:02.000Z","provider":"compaction","cwd":"/app"}
{"type":"assistant","message":{"role":"assistant","content":[{"type":"tool_use","id":"t1","name":"getPrice","input":{"of":"gold"}}]},"uuid":"4","parentUuid":"3","sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:03.000Z","provider":"engine","cwd":"/app"}
{"type":"user","message":{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":"2900"},{"type":"image","url":"/api/media/chart.png"}]},"uuid":"5","parentUuid":"4","sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:04.000Z","provider":"engine","cwd":"/app"}
{"type":"assistant","message":{"role":"assistant","content":[{"type":"text","text":"Gold is up."}]},"uuid":"6","parentUuid":"5","sessionId":"mcp-ask__old","timestamp":"2026-02-01T10:00:05.000Z","provider":"claude-code","cwd":"/app"}
`

func TestOpenAliceLogsBelongToOwnersAndGoOn(t *testing.T) {
	w := newWorld(t).onFiles()
	w.write("sessions/mcp-ask__old.jsonl", openAliceLog)
	boss, member := w.start().asker("boss", "owner"), w.asker("m", "member")
	equal(w, "list", boss.text("listSessions", nil), `{"sessions":[{"sessionId":"old"}]}`)
	equal(w, "history", boss.historyOf("old"), "user: ancient|assistant: Gold is up.")
	equal(w, "a member's history", member.historyOf("old"), "")
	member.askWith(obj{"message": "mine", "sessionId": "old"})
	w.lacks(string(w.lastRequest().Body), "the gist")

	equal(w, "answer", boss.askWith(obj{"message": "and now?", "sessionId": "old"}).Text, "echo: and now?")
	w.contains(string(w.lastRequest().Body), "the gist", "2900", "Gold is up.")
	w.lacks(string(w.lastRequest().Body), "ancient", "mine")
	added, kept := strings.CutPrefix(w.read("sessions/mcp-ask__old.jsonl"), openAliceLog)
	equal(w, "the old lines are kept", kept, true)
	w.contains(added, `"parentUuid":"6"`)
	w.contains(w.run("sessions", "show", "mcp-ask__old"), "summary: the gist", "→ getPrice", "← 2900")
}

func TestDamagedLogsKeepTheirGoodLines(t *testing.T) {
	const file = "sessions/cli__s.jsonl"
	w := newWorld(t).onFiles()
	w.save()
	for _, message := range []string{"one", "two", "three"} {
		w.run("ask", "--session", "s", message)
	}
	log := strings.Replace(w.read(file), `"echo: one"`, "\x00\xff", 1)
	w.write(file, log[:len(log)-40])
	_, stderr, err := w.try("", "ask", "--session", "s", "four")
	w.must(err)
	w.contains(stderr, "torn last line", "damaged line")
	w.contains(string(w.lastRequest().Body), "one", "echo: two", "three")
	w.contains(w.read(file+".torn"), "echo: three")
	stdout, stderr, err := w.try("", "sessions", "show", "s")
	w.must(err)
	w.contains(stdout, "echo: two", "echo: four")
	w.contains(stderr, "1 damaged")
}

func TestNewerLogIsRefusedUntouched(t *testing.T) {
	const file = "sessions/cli__s.jsonl"
	w := newWorld(t).onFiles()
	w.save()
	w.run("ask", "--session", "s", "one")
	newer := strings.Replace(w.read(file), `"version":1`, `"version":99`, 1) + "{torn"
	w.write(file, newer)
	w.contains(w.fails("ask", "--session", "s", "two"), "log cannot be opened")
	equal(w, "log", w.read(file), newer)
	equal(w, "another session", w.run("ask", "hi"), "echo: hi")
}

func TestSessionsCommands(t *testing.T) {
	const name = "telegram__4242.2"
	w := newWorld(t).start()
	c := w.telegramChat(tgMember)
	c.ask(`write_file {"path":"a","content":"apples"}`)
	var listed []struct{ Name, Channel string }
	w.must(json.Unmarshal([]byte(w.run("sessions", "list", "--json")), &listed))
	equal(w, "list", toJSON(listed), `[{"Name":"`+name+`","Channel":"telegram"}]`)
	equal(w, "export", w.run("sessions", "export", name)+"\n", w.read("sessions/"+name+".jsonl"))
	w.contains(w.fails("sessions", "show", "../config/agent"), "there is no session")

	w.eventually("the deletion", func() bool { // refused in the instant before the worker leaves
		_, _, err := w.try("", "sessions", "delete", name)
		return err == nil
	})
	equal(w, "list", w.run("sessions", "list", "--json"), "[]")
	_, err := os.Stat(filepath.Join(w.dir, "workspaces", name))
	equal(w, "the workspace is gone", os.IsNotExist(err), true)
	w.kill()
	w.start()
	c.ask("hi")
	w.lacks(string(w.lastRequest().Body), "apples")
}
