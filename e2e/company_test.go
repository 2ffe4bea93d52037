package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// acts returns the admin audit, an act to a line.
func (w *world) acts() (lines string) {
	var acts []struct{ Identity, Channel, Act, Subject string }
	w.must(json.Unmarshal([]byte(w.run("audit", "--admin", "--json")), &acts))
	for _, a := range acts {
		lines += fmt.Sprintf("%s/%s: %s %s\n", a.Identity, a.Channel, a.Act, a.Subject)
	}
	return lines
}

func TestEveryAdministrativeActIsRecordedWithNoSecret(t *testing.T) {
	w := newWorld(t).start()
	w.telegramChat(tgMember).ask("hello")
	code := strings.Split(w.telegramChat(tgStranger).ask("may I?"), "parley pair approve ")[1][:8]
	w.telegramChat(tgOwner).say("/pair " + code)
	w.telegramChat(tgStranger).await("You are in")
	boss := w.token("boss", "owner")
	w.asker("agent", "member").askWith(obj{"message": "mine", "sessionId": "s"})
	w.connect(w.askPort, boss, stateless, nil).historyOf("s")
	w.run("pair", "link", "telegram:2", "agent")
	w.run("sessions", "export", "telegram__4242.2")
	w.run("mcp", "add", "far", "http://127.0.0.1:1/mcp", "--header", "X-Key: CanaryToken")
	w.setSecret("telegram:2", "KEY", "CanaryToken")
	w.fails("token", "revoke", "nobody")

	v := w.visitor()
	v.post(200, "/login", "token", boss)
	for range 2 {
		v.get(200, "/conversation?name=telegram__4242.2")
	}
	v.post(200, "/people", "action", "block", "id", "telegram:99")
	v.post(200, "/assistants", "name", "default", "prompt", "CanaryToken")
	w.run("forget", "telegram:2")
	w.stop()
	w.write("config/tools.json", "{} // changed while it was down")
	acts := w.start().acts()
	w.contains(acts, "telegram:1/telegram: pair approve telegram:99 as member", "local/cli: token create boss as owner",
		"token:boss/mcp-ask: sessions show mcp-ask__s", "local/cli: pair link telegram:2 token:agent", "local/cli: sessions export telegram__4242.2",
		"local/cli: config change mcp.json add far", "token:boss/web: pair revoke telegram:99", "token:boss/web: config change agent.json assistants default",
		"local/cli: secret set KEY telegram:2", "local/cli: forget telegram:2", "parley/file: config applied tools.json")
	equal(w, "looks at one page", strings.Count(acts, "token:boss/web: sessions show"), 1)
	w.lacks(acts, append(w.secrets(), "nobody")...)
	w.lacks(w.run("audit", "--admin", "--person", "boss"), "local")
}

func TestTokensExpireAndShowTheirLastUse(t *testing.T) {
	w := newWorld(t).start()
	w.contains(w.fails("token", "create", "late", "--expires", "2020-01-01"), "no time in the future")
	w.contains(w.fails("token", "create", "late", "--expires", "soon"), "such as 90d")
	lasting := w.run("token", "create", "lasting", "--expires", "90d")
	w.contains(w.run("token", "list"), time.Now().Add(90*24*time.Hour).Format(time.DateOnly), "never")
	w.connect(w.askPort, lasting, stateless, nil).historyOf("s")
	w.lacks(w.run("token", "list"), "never")

	brief := w.run("token", "create", "brief", "--expires", "1s")
	w.eventually("the token to expire", func() bool { return strings.Contains(w.run("token", "list"), "expired") })
	equal(w, "an expired token's status", w.postMCP(w.askPort, askBody(obj{"message": "hi"}), "Authorization", "Bearer "+brief).StatusCode, 401)
	w.visitor().post(401, "/login", "token", brief)
	w.contains(w.operatorVisit().get(200, "/people"), "Expired", "Last used")
}

func TestAWorkspaceKeepsToItsLimit(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"workspaceBytes": 100_000}
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "none"}})
	tools := w.start().toolClient("laptop", "owner")
	write := func(name string, size int) string {
		result, _ := tools.call("write_file", obj{"path": name, "content": strings.Repeat("x", size)})
		return result
	}
	shell := func(line string) string {
		result, _ := tools.call("shell", obj{"command": line})
		return result
	}
	w.contains(write("a", 60_000), "Wrote")
	w.contains(write("b", 60_000), "limits.workspaceBytes")
	w.contains(write("a", 90_000), "Wrote")
	// The sleep lets the workspace be measured while the file is at its cap.
	w.contains(shell("rm a; head -c 50000000 /dev/zero >big; sleep 0.5; wc -c <big"), "100352", "limits.workspaceBytes")
	for _, growth := range []string{"cp big copy", "head -c 9000 big >part", "echo more >>part"} {
		w.contains(shell(growth), "limits.workspaceBytes", "can read and delete")
	}
	w.contains(shell("cat * | wc -c"), "100352")
	w.lacks(shell("rm big copy part"), "limits.workspaceBytes")
	w.contains(shell("i=0; while :; do i=$((i+1)); head -c 9000 /dev/zero >f$i; sleep 0.01; done"), "the command was ended", "limits.workspaceBytes")
	w.lacks(shell("rm f*"), "limits.workspaceBytes")
	w.contains(write("b", 60_000), "Wrote")

	w.telegram.Say(telegramtest.Incoming{From: tgMember, Fields: obj{"document": w.telegram.Upload("big.txt", []byte(strings.Repeat("x", 200_000)))}})
	w.telegramChat(tgMember).await("limits.workspaceBytes")
}

func TestRetentionIsPreviewedAndRemovesOnlyWhatIsOld(t *testing.T) {
	w := newWorld(t).start()
	old, recent := w.telegramChat(tgMember), w.telegramChat(tgOwner)
	old.ask(`memory_save {"text":"likes pears"}`)
	old.ask(`write_file {"path":"a","content":"x"}`)
	recent.ask(`write_file {"path":"stale","content":"x"}`)
	recent.ask(`write_file {"path":"fresh","content":"x"}`)
	w.stop()
	then := time.Now().AddDate(0, 0, -31)
	const stale = "workspaces/telegram__4242.1/stale"
	w.must(os.Chtimes(filepath.Join(w.dir, stale), then, then))
	if w.database == "" {
		w.must(os.Chtimes(filepath.Join(w.dir, memberLog), then, then))
	} else {
		w.inDatabase(`UPDATE logs SET modified = $1 WHERE name = 'telegram__4242.2' RETURNING size`, []any{then.UnixMicro()}, new(int64))
	}
	w.inDatabase(`UPDATE audit SET at = $1 WHERE tool = 'memory_save' RETURNING at`, []any{then.UnixMilli()}, new(int64))
	w.start().contains(w.fails("retention"), "everything is kept")
	for _, days := range []string{"-1", "9223372036854775807"} {
		w.contains(w.fails("retention", "--apply", "--days", days), "--days must be from 1 to 36500")
	}
	w.contains(w.run("retention", "--days", "32"), "0 conversations")
	w.contains(w.run("retention", "--days", "30"), "telegram__4242.2\nWould remove", "1 conversation ", "1 other file", "1 audit row")
	equal(w, "what a preview leaves", w.read(stale)+w.memberFile("a"), "xx")

	w.agent["retention"] = obj{"days": 30}
	w.reconfigure("agent.json", w.agent)
	w.eventually("the sweep", func() bool { return strings.Contains(w.acts(), "retention older than 30 days") })
	equal(w, "what is gone", w.read(stale)+w.memberFile("a")+w.read(memberLog), "")
	equal(w, "what stays", w.read("workspaces/telegram__4242.1/fresh"), "x")
	w.lacks(w.run("audit"), "memory_save")
	w.contains(old.ask("/memory"), "likes pears")
}

func TestExportHasAllOfOnePersonAndNothingOfAnother(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"chatIds": []int{theGroup}})
	w.start()
	for user, word := range map[int64]string{tgMember: "mine", tgOwner: "theirs"} {
		c := w.telegramChat(user)
		c.ask(fmt.Sprintf(`memory_save {"text":"note %s"}`, word))
		c.ask(fmt.Sprintf(`write_file {"path":"a","content":"file %s"}`, word))
		c.ask(fmt.Sprintf(`schedule {"action":"add","reminder":"job %s","every":"2h"}`, word))
		w.telegram.Say(telegramtest.Incoming{From: user, Chat: theGroup, Text: "talk " + word})
		w.telegram.Say(telegramtest.Incoming{From: user, Chat: theGroup, Text: "@" + telegramtest.Username + " group " + word})
		w.telegramChat(theGroup).await("group " + word)
	}
	f, err := os.Open(filepath.Join(w.home, w.run("export", "telegram:2")))
	w.must(err)
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	w.must(err)
	files, all := map[string]string{}, ""
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		w.must(err)
		content, err := io.ReadAll(archive)
		w.must(err)
		files[header.Name] = string(content)
		all += header.Name + string(content)
	}
	equal(w, "the log", files[memberLog], w.read(memberLog))
	equal(w, "the file", files["workspaces/telegram__4242.2/a"], "file mine")
	w.contains(files["person.json"], `"text": "note mine"`, `"text": "job mine"`, `"tool": "write_file"`, "inputTokens", "talk mine")
	w.contains(files["groups/telegram__4242.-100.jsonl"], "group mine")
	w.lacks(all, "theirs")
	w.contains(w.fails("export", "nobody"), "nobody is known")

	said := w.says("export", "telegram:2", "taken.tar.gz")
	w.contains(said, "give it only to them")
	w.lacks(said, "keys")
	first, err := os.ReadFile(filepath.Join(w.home, "taken.tar.gz"))
	w.must(err)
	w.contains(w.fails("export", "telegram:1", "taken.tar.gz"), "already exists")
	kept, err := os.ReadFile(filepath.Join(w.home, "taken.tar.gz"))
	w.must(err)
	equal(w, "the first archive is kept", string(kept) == string(first), true)
}

// stdio starts the bridge as a desktop client would.
func (w *world) stdio(era, token string, options *mcp.ClientOptions, flags ...string) mcpClient {
	w.Helper()
	cmd := w.command(w.Context(), append([]string{"mcp", "stdio"}, flags...)...)
	cmd.Env = append([]string{"PARLEY_TOKEN=" + token}, w.env...)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "desktop", Version: "1"}, options).Connect(w.Context(),
		&mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: era})
	w.must(err)
	w.Cleanup(func() { _ = session.Close() })
	return mcpClient{w, session}
}

func TestStdioBridgesBothPortsAcrossARestart(t *testing.T) {
	w := newWorld(t)
	w.save()
	w.contains(w.fails("mcp", "stdio"), "no Parley is running")
	w.start()
	operator, guest := w.stdio(stateful, "", nil), w.stdio(stateless, w.token("visitor", "guest"), nil)
	w.contains(operator.text("write_file", obj{"path": "a", "content": "x"}), "Wrote")
	w.contains(w.run("audit"), "local", "write_file")
	listed, err := guest.session.ListTools(t.Context(), nil)
	w.must(err)
	w.lacks(toJSON(listed), "write_file")

	asker := w.stdio(stateful, "", nil, "--ask")
	equal(w, "the answer", asker.askWith(obj{"message": "hi", "sessionId": "s"}).Text, "echo: hi")
	w.kill()
	w.start().eventually("the bridge to return", func() bool {
		history, _ := asker.call("getSessionHistory", obj{"sessionId": "s"})
		return strings.Contains(history, "echo: hi")
	})
	far := w.stdio(stateful, w.token("far", "member"), nil, "--url", mcpURL(w.askPort))
	equal(w, "another's session", far.historyOf("s"), "")
	w.env = append(w.env, "PARLEY_TOKEN=wrong")
	w.contains(w.fails("mcp", "stdio"), "PARLEY_TOKEN")
}
