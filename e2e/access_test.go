package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// says runs a command that must work, and returns its stdout and stderr.
func (w *world) says(args ...string) string {
	w.Helper()
	stdout, stderr, err := w.try("", args...)
	if err != nil {
		w.Fatalf("parley %v: %v\n%s", args, err, stderr)
	}
	return stdout + "\n" + stderr
}

func (w *world) personOf(identity string) string {
	w.Helper()
	var people struct {
		Identities []struct{ Identity, Person string }
	}
	w.must(json.Unmarshal([]byte(w.run("pair", "list", "--json")), &people))
	for _, known := range people.Identities {
		if known.Identity == identity {
			return known.Person
		}
	}
	w.Fatalf("%s is not listed", identity)
	return ""
}

func (w *world) pairList() string { return strings.Join(strings.Fields(w.run("pair", "list")), " ") }

// ignores fails the test if the stranger's words in a chat get any answer there.
func (p platform) ignores(chat int64) {
	p.Helper()
	before, owners, requests := p.transcript(chat), p.transcript(anOwner), len(p.model.Requests())
	p.say(utterance{from: aStranger, chat: chat, mention: chat < 0, text: "anyone?"})
	p.eventually("the message to be taken", func() bool { return p.telegram.Unconfirmed()+p.feishu.Unacknowledged() == 0 })
	p.tell(aMember, 0, "later")
	equal(p.world, "their chat", p.transcript(chat), before)
	equal(p.world, "the owner's chat", p.transcript(anOwner), owners)
	equal(p.world, "model requests", len(p.model.Requests()), requests+1)
}

func TestAccessRevokeBlocksAGroupsMemberUntilLifted(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.start()
		p.tell(anOwner, 0, "hello")
		p.contains(p.tell(aStranger, theGroup, "hi"), "echo: hi")
		p.contains(p.pairList(), "member in ")
		p.contains(p.says("pair", "revoke", p.id(aStranger)), "is blocked", "pair unblock")
		p.stop()
		p.start()
		p.ignores(theGroup)
		p.ignores(aStranger)
		p.contains(p.pairList(), " blocked")
		p.lacks(p.pairList(), "CODE", "member in ")

		p.contains(p.says("pair", "unblock", p.id(aStranger)), "member in ")
		p.contains(p.fails("pair", "unblock", p.id(aStranger)), "is not blocked")
		p.contains(p.tell(aStranger, theGroup, "back"), "echo: back")
	})
}

func TestAccessConsoleBlocksSomeoneOfTheTenant(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.configure(obj{"tenantRole": "member"})
	p.start()
	p.contains(p.tell(aStranger, 0, "hi"), "echo: hi")
	identity := "feishu:cli_test:" + p.id(aStranger)
	v := p.operatorVisit()
	p.contains(v.post(400, "/people", "action", "role", "id", identity, "role", "none"), "or block them")
	p.lacks(v.post(200, "/people", "action", "block", "id", identity), "Nobody is blocked")
	p.ignores(aStranger)
	p.contains(v.post(200, "/people", "action", "unblock", "id", identity), "Nobody is blocked")
	p.contains(p.tell(aStranger, 0, "back"), "echo: back")
}

func TestAccessRevokeSaysWhatItCannotSee(t *testing.T) {
	w := newWorld(t)
	w.save() // no server runs
	w.contains(w.says("pair", "revoke", "Telegram:2"), "telegram:2 is blocked", "connectors.json still names telegram:2")
	w.contains(w.says("pair", "revoke", "telegram:77"), "telegram:77 is blocked", "check the id")
	w.contains(w.fails("pair", "revoke", "local"), "cannot be blocked")
	w.contains(w.fails("pair", "revoke", "telegram:alice"), "nobody is known")
	w.token("ci", "member")
	w.contains(w.says("pair", "link", "token:ci", "telegram:2"), "now both are")
	w.contains(w.run("token", "list"), "blocked")
	w.run("token", "revoke", "ci")
	w.contains(w.fails("token", "create", "ci"), "pair unblock token:ci")
}

func TestAccessEndsForAQueuedTurnOfABotThatIsOff(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	c := w.shellChat(obj{"mode": "none"})
	c.say("slow")
	w.awaitRequests(1)
	c.say(shellLine("echo ran > proof"))
	w.eventually("the message to wait", func() bool { return strings.Contains(w.run("status"), "waiting: 1") })
	w.set("telegram", obj{"enabled": false})
	w.reconfigure("connectors.json", w.connectors)
	w.run("pair", "revoke", "telegram:2")
	release()
	w.eventually("the queue to empty", func() bool { return strings.Contains(w.run("status"), "running: 0, messages waiting: 0") })
	w.set("telegram", obj{"enabled": true})
	w.reconfigure("connectors.json", w.connectors)
	c.await("Your access has ended")
	equal(w, "the shell's file", w.memberFile("proof"), "")
}

func TestAccessIsCheckedAgainAfterAQuestion(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("confirm"))
	w.telegram.Open(tgOwner)
	c, owner := w.quietChat(), w.telegramChat(tgOwner)
	id := questionID(w, c.ask(writeApples))
	w.reconfigure("tools.json", writingNeeds("approve"))
	c.say("/approve " + id)
	c.await("policy for it changed")
	equal(w, "the file", w.memberFile("a"), "")

	tools, result := w.toolClient("ci", "member"), make(chan string, 1)
	go func() {
		text, _ := tools.call("write_file", obj{"path": "a", "content": "apples"})
		result <- text
	}()
	id = questionID(w, owner.await("token:ci"))
	w.run("token", "revoke", "ci")
	owner.say("/approve " + id)
	w.contains(<-result, "was not run")
}

func (p platform) removeFromGroup(user int64) {
	if p.leave != nil {
		p.leave(user)
		return
	}
	if p.section == "telegram" {
		p.telegram.SetStatus(theGroup, user, "kicked")
		return
	}
	for _, m := range p.feishu.Messages("") {
		p.feishu.Leave(m.Chat, p.id(user))
	}
}

func TestAccessScheduleStopsWhenItsMakerLeavesTheGroup(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.configure(obj{"language": "en"})
		p.agent["limits"] = obj{"scheduleSeconds": 1}
		p.start()
		p.tell(aMember, 0, "hello")
		p.telegram.Open(aStranger)
		idle := p.addJob(theGroup, obj{"reminder": "idle", "every": "1h"})
		p.tell(aStranger, theGroup, `schedule {"action":"add","prompt":"tick","every":"1s"}`)
		p.see(theGroup, "echo: tick")
		p.removeFromGroup(aStranger)
		p.eventually("the pause", func() bool { return strings.Contains(p.run("schedules", "list"), "every 1s, paused") })
		p.see(aStranger, "you are no longer in its group")
		p.removeFromGroup(aMember)
		p.contains(p.tell(aMember, 0, jobLine("run", idle)), "may no longer")
	})
}

func TestAccessScheduleThatRestsOnTheGroupNeedsThePlatformsWord(t *testing.T) {
	p := withQuickJobs(t)
	p.start()
	p.failTelegram("getChatMember", &telegramtest.Fault{Code: 502, Description: "Bad Gateway"})
	p.tell(aStranger, theGroup, `schedule {"action":"add","prompt":"theirs","at":"1s"}`)
	p.addJob(theGroup, obj{"prompt": "named", "at": "1s"})
	p.see(theGroup, "echo: named")
	p.awaitLog("a schedule is put off")
	p.lacks(p.run("schedules", "list"), "paused")
	p.lacks(p.transcript(theGroup), "echo: theirs")

	p.failTelegram("getChatMember", &telegramtest.Fault{Code: 400, Description: "Bad Request: CHAT_ADMIN_REQUIRED"})
	p.telegram.Open(aStranger)
	p.tell(aStranger, theGroup, `schedule {"action":"add","prompt":"again","at":"1s"}`)
	p.contains(p.see(aStranger, "I paused your schedule").text, "administrator")
}

func TestAccessOwnersSeeAndRemoveAnyonesSchedule(t *testing.T) {
	p := withQuickJobs(t)
	p.start()
	private, shared := p.addJob(0, obj{"reminder": "pills", "every": "1h"}), p.addJob(theGroup, obj{"reminder": "standup", "every": "1h"})
	third, fourth := p.addJob(0, obj{"reminder": "rent", "every": "1h"}), p.addJob(0, obj{"reminder": "gym", "every": "1h"})
	p.contains(p.tell(anOwner, 0, "/schedules"), private, shared, "telegram:2")
	p.lacks(p.tell(anOwner, theGroup, "/schedules"), private)
	p.contains(p.tell(anOwner, 0, jobLine("run", private)), "no schedule")
	p.contains(p.tell(anOwner, theGroup, "/schedules remove "+shared), "Removed")

	p.contains(p.run("schedules", "list", "--person", "telegram:2"), private, "pills")
	equal(p.world, "the owner's", p.run("schedules", "list", "--person", "telegram:1", "--json"), "[]")
	p.run("schedules", "remove", private)
	p.contains(p.fails("schedules", "remove", private), "there is no schedule")
	p.lacks(p.operatorVisit().post(200, "/people", "action", "unschedule", "id", third), third)
	p.contains(p.tell(aMember, 0, jobLine("remove", fourth)), "/approve", "gym")
	p.lacks(p.run("schedules", "list"), private, shared, third)
}

func TestAccessLinkKeepsWhatNamedTheAbsorbedPerson(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	absorbed := w.personOf("telegram:2")
	w.reconfigure("tools.json", obj{"policy": []obj{{"tools": "write_file", "people": absorbed, "decision": "deny"}}})
	w.agent["budgets"] = obj{"people": obj{absorbed: obj{"dailyTokens": 777777}}}
	w.reconfigure("agent.json", w.agent)
	w.token("a", "member")
	w.token("b", "member")
	for _, into := range []string{"token:a", "token:b"} {
		w.run("pair", "link", into, "telegram:2")
		w.contains(c.ask(writeApples), "no tool named")
		w.contains(c.ask("/usage"), "777777")
	}
	w.lacks(w.run("status"), "matches nobody")
	w.contains(w.run("audit", "--person", absorbed), "write_file")
}

func TestAccessPeopleLinkedByTheReleasedVersionHaveAliases(t *testing.T) {
	versions, err := os.ReadDir(oldData)
	w := newWorld(t).onFiles()
	w.must(err)
	w.must(os.CopyFS(w.dir, os.DirFS(filepath.Join(oldData, versions[0].Name()))))
	var installation string
	w.inDatabase(`SELECT value FROM settings WHERE key = 'installation'`, nil, &installation)
	absorbed := fmt.Sprintf("p_%.8x", sha256.Sum256([]byte(installation+"feishu:cli_test:"+fsMember)))
	w.useOldConfig()
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "people": absorbed, "decision": "deny"}}})
	w.launch()
	w.awaitConnectors()
	equal(w, "the id is still the person's own", w.personOf("telegram:2") == absorbed, false)
	w.feishu.Say(feishutest.Incoming{From: fsMember, ID: "om_new", Text: writeApples})
	w.feishuChat(fsMember).await("no tool named")
}

func TestAccessRulesTakeWhatIsUnambiguous(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"streaming": false})
	w.set("feishu", obj{"streaming": false})
	w.agent["budgets"] = obj{"people": obj{"2": obj{"dailyTokens": 777777}, fsMember: obj{"dailyTokens": 888888}}, "tokens": obj{"Token:ci": obj{"dailyTokens": 999999}}}
	w.start()
	ci := w.asker("ci", "member")
	telegram, feishu := w.telegramChat(tgMember).ask, w.feishuChat(fsMember).ask
	w.contains(telegram("/usage")+feishu("/usage")+ci.ask("/usage"), "777777", "888888", "999999")
	for _, rule := range []struct {
		tools  string
		people any
		ask    func(string) string
	}{
		{"write-file", []int{2}, telegram}, {"Write_File", "Telegram:2", telegram}, {"writeFile", " telegram： 2", telegram},
		{"*-file", fsMember, feishu}, {"write_file", "Lark:" + fsMember, feishu}, {"write file", "ci", ci.ask},
	} {
		w.reconfigure("tools.json", obj{"policy": []obj{{"tools": rule.tools, "people": rule.people, "decision": "deny"}}})
		w.contains(rule.ask(writeApples), "no tool named")
		w.contains(w.telegramChat(tgOwner).ask(writeApples), "Wrote")
		w.lacks(w.run("status"), "tools.json", "agent.json")
	}
}

func TestAccessRulesThatMatchNothingAreReported(t *testing.T) {
	w := newWorld(t)
	w.agent["budgets"] = obj{"people": obj{"@ann": obj{}, "2": obj{}, "telegram:2": obj{}}, "tokens": obj{"gone": obj{}}}
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "none"}, "policy": []obj{
		{"tools": []string{"wirte_file", "mcp_github__*", "feishu_nothing"}, "decision": "deny"},
		{"tools": "shell", "people": []string{"p_0123456789abcdef", "telegram:-5", "feishu:cli_other:ou_x", "slack:1"}, "decision": "deny"},
		{"tools": []string{"web_*", "mcp_*", "web_search"}, "people": "telegram:555000111", "decision": "confirm"},
		{"tools": "web_fetch", "people": 555000111, "roles": "member", "decision": "deny"},
	}})
	w.start()
	doctor, _, _ := w.try("", "doctor")
	for _, report := range []string{w.run("status"), doctor} {
		w.contains(report, `rule 1: "wirte_file" matches no tool; did you mean "write_file"?`, "mcp_github__*", "feishu_nothing", "no person has that id",
			"telegram:-5", "cli_other", "slack:1", "rule 4 is never reached", "@ann", "already stands for telegram:2", `no token is named "gone"`)
		w.lacks(report, "rule 3:", "555000111")
	}
	w.token("gone", "member")
	w.lacks(w.run("status"), "gone")
}

func TestAccessMissingAssistantFailsClosed(t *testing.T) {
	w := newWorld(t)
	w.agent["assistants"] = obj{"narrow": obj{"tools": []string{"read_file", "ask_user"}}}
	w.set("telegram", obj{"assistant": "narrow"})
	c := w.quietChat()
	c.ask(`ask_user {"question":"Go on?"}` + "\n" + writeApples)
	delete(w.agent, "assistants")
	w.reconfigure("agent.json", w.agent)
	c.say("go on")
	c.await(`no tool named "write_file"`)

	requests := len(w.model.Requests())
	for _, said := range []string{writeApples, "/tools", "/status"} {
		w.contains(c.ask(said), "the assistant narrow is not in agent.json")
	}
	equal(w, "model requests", len(w.model.Requests()), requests)
	equal(w, "the file", w.memberFile("a"), "")
	w.contains(w.run("status"), "names the assistant narrow")
	w.contains(w.diagnose(false), "fail config: connectors.json: telegram:4242 names the assistant narrow")
}

func TestAccessWorkspaceOfADeletedLogStaysItsOwners(t *testing.T) {
	w := newWorld(t).onFiles().start()
	alice, bob, carol := w.token("alice", "member"), w.token("bob", "member"), w.token("carol", "member")
	ask := func(token, message string) string { return w.connect(w.askPort, token, stateless, nil).ask(message) }
	ask(alice, writeApples)
	w.stop()
	w.must(os.Remove(filepath.Join(w.dir, "sessions", "mcp-ask__s.jsonl")))
	w.start()
	w.lacks(ask(bob, `read_file {"path":"a"}`), "apples")
	w.contains(ask(alice, `read_file {"path":"a"}`), "apples")

	w.write("workspaces/mcp-ask__old/a", "apples") // of a session that the index has forgotten
	w.lacks(w.connect(w.askPort, carol, stateless, nil).askWith(obj{"sessionId": "old", "message": `read_file {"path":"a"}`}).Text, "apples")
}

func TestAccessReusedTokenNameSaysSoOrIsANewPerson(t *testing.T) {
	w := newWorld(t).onFiles().start()
	create := func(flags ...string) (ask, tools mcpClient, said string) {
		token, said, err := w.try("", append([]string{"token", "create", "ci"}, flags...)...)
		w.must(err)
		return w.connect(w.askPort, token, stateless, nil), w.connect(w.mcpPort, token, stateless, nil), said
	}
	holds := func(ask, tools mcpClient) string {
		return ask.text("listSessions", obj{}) + tools.text("list_files", obj{}) + tools.text("memory_search", obj{"query": ""})
	}
	ask, tools, said := create()
	w.lacks(said, "revoked token")
	ask.askWith(obj{"sessionId": "diary", "message": `schedule {"action":"add","prompt":"the old job","every":"1h"}`})
	tools.text("write_file", obj{"path": "plans", "content": "x"})
	tools.text("memory_save", obj{"text": "likes tea"})
	first := w.personOf("token:ci")

	w.run("token", "revoke", "ci")
	ask, tools, said = create()
	w.contains(said, "A revoked token had this name", "--new-person")
	w.contains(holds(ask, tools), "diary", "plans", "likes tea")
	w.contains(w.fails("token", "create", "ci", "--new-person"), "exists")
	w.contains(holds(ask, tools), "diary", "plans", "likes tea")

	for range 2 {
		w.run("token", "revoke", "ci")
		ask, tools, said = create("--new-person")
		w.lacks(said, "revoked token")
		w.lacks(holds(ask, tools), "diary", "plans", "likes tea")
	}
	w.stop()
	w.backdateJobs(2 * time.Hour)
	w.inDatabase(`DELETE FROM sessions RETURNING 1`, nil, new(int))
	w.write("sessions/changed", "")
	w.start()
	w.eventually("the former holder's job to pause", func() bool { return strings.Contains(w.run("schedules", "list"), "paused") })
	w.lacks(holds(ask, tools), "diary")
	w.contains(w.run("forget", first), "1 sessions", "1 notes", "1 schedules")
	left, _ := filepath.Glob(filepath.Join(w.dir, "workspaces", "*", "plans"))
	equal(w, "the former holder's files", len(left), 0)
}

func TestAccessGroupNotesAreNotOneMembersToClear(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	for _, note := range []string{"wifi is guest", "lunch at noon", "desk is 4", "keys in box"} {
		p.tell(aMember, theGroup, "memory_save "+toJSON(obj{"text": note}))
	}
	p.contains(p.tell(aMember, theGroup, "/memory delete all"), "Only an owner")
	p.contains(p.tell(aMember, theGroup, "/memory Forget 1 2 3 4"), "Only an owner")
	equal(p.world, "one note", p.tell(aMember, theGroup, "/memory delete 1"), "Deleted 1.")
	p.contains(p.tell(aMember, theGroup, `memory_forget {"id":1}`), "there is no note #1")
	question := p.tell(aMember, theGroup, `memory_forget {"id":2}`)
	p.contains(question, "#2 lunch at noon")
	p.say(utterance{chat: theGroup, text: "/approve " + questionID(p.world, question)})
	p.see(theGroup, "got: Forgotten")
	p.see(theGroup, "Approved by")

	p.reconfigure("tools.json", obj{"policy": []obj{{"tools": "memory_forget", "roles": "member", "decision": "deny"}}})
	p.contains(p.tell(aMember, theGroup, "/memory delete 3"), "not allowed")
	equal(p.world, "an owner's", p.tell(anOwner, theGroup, "/memory delete all"), "Deleted 2.")
}
