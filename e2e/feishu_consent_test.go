package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
)

const listMyTasks = `feishu_task_list {}`

func consentLink(m feishutest.Message) string {
	if len(m.Buttons) == 0 {
		return ""
	}
	return m.Buttons[0].URL
}

func (w *world) consentCards(chat string) []feishutest.Message {
	return slices.DeleteFunc(w.feishu.Messages(chat), func(m feishutest.Message) bool { return consentLink(m) == "" })
}

// consentCard waits for a user's nth card, counting from 1.
func (w *world) consentCard(user string, n int) feishutest.Message {
	w.Helper()
	chat := feishutest.PrivateChat(user)
	w.eventually(fmt.Sprint("consent card ", n, " for ", user), func() bool { return len(w.consentCards(chat)) >= n })
	return w.consentCards(chat)[n-1]
}

func (w *world) consentTo(card feishutest.Message, user string, unticked ...string) (redirect string) {
	w.Helper()
	redirect, err := w.feishu.Consent(consentLink(card), user, unticked...)
	w.must(err)
	return redirect
}

// withTaskGrant returns the member's chat once they have consented to the task tools.
func (w *world) withTaskGrant() chat {
	w.Helper()
	c := w.feishuChat(fsMember)
	c.say(listMyTasks)
	w.consentTo(w.consentCard(fsMember, 1), fsMember)
	c.await("got: None.")
	return c
}

func (w *world) refreshCalls() []feishutest.Call {
	return slices.DeleteFunc(w.feishu.Calls("token"), func(c feishutest.Call) bool { return string(c.Body) != "refresh_token" })
}

// twoPeopleInAGroup has each ask for a doc's action items to go in the shared table.
func twoPeopleInAGroup(w *world, toolPrefix string) {
	const group = "oc_team"
	people, secrets := []string{fsOwner, fsMember}, map[string]string{fsOwner: "SalaryFigures", fsMember: "DoctorsNote"}
	base := w.feishu.Add(fsFile{Type: "bitable", Owner: fsOwner, Members: map[string]string{fsMember: "edit"}})
	w.feishu.AddTable(base, "Actions", feishutest.Column{Name: "Item", Type: 1}, feishutest.Column{Name: "Who", Type: 11})
	w.feishu.AddPeople("ou_lee")
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		call := func(name string, arguments obj) modeltest.Reply {
			return modeltest.Reply{Calls: []modeltest.Call{{Name: toolPrefix + name, Arguments: toJSON(arguments)}}}
		}
		var turn string // read as text, since the claude command gets earlier steps as a transcript
		for _, m := range r.Messages {
			turn += m.Text + "\n"
		}
		turn = turn[strings.LastIndex(turn, "</context>"):]
		find := func(pattern string) string { return regexp.MustCompile(pattern).FindString(turn) }
		switch doc, item, outcome := find(`https://\S+/docx/\w+`), find(`item of ou_\w+`), find(`Created \d+ records|forbidden`); {
		case doc == "":
			return modeltest.Echo(r)
		case outcome != "":
			return modeltest.Reply{Text: "summary of " + path.Base(doc) + ": " + outcome}
		case find("Loaded feishu_doc_read") == "":
			return call("load_tools", obj{"tools": "feishu_doc_read,feishu_bitable_create_records"})
		case item == "":
			return call("feishu_doc_read", obj{"doc": doc})
		default:
			return call("feishu_bitable_create_records", obj{"base": base.Link(), "records": []obj{{"Item": item, "Who": "me, Name-lee"}}})
		}
	})
	w.start()
	inGroup := func(user string) chat {
		return chat{w, func(text string) {
			w.feishu.Say(feishutest.Incoming{From: user, Chat: group, Text: "@" + feishutest.BotID + " " + text})
		}, func() (texts []string) {
			for _, m := range w.feishu.Messages(group) {
				if !m.Streaming {
					texts = append(texts, m.Text)
				}
			}
			return texts
		}}
	}
	docs := map[string]fsFile{}
	for _, user := range people {
		docs[user] = w.feishu.Add(fsFile{Type: "docx", Owner: user, Content: secrets[user] + "\n- item of " + user})
		w.contains(inGroup(user).ask("summarise my doc "+docs[user].Link()+" and put the action items in our table"), "I need your consent")
	}
	w.contains(inGroup(fsOwner).ask("still there?"), "echo: still there?")
	for i, user := range slices.Backward(people) {
		before := len(w.model.Requests())
		w.consentTo(w.consentCard(user, 1), user)
		inGroup(user).await("summary of " + docs[user].Token + ": Created 1 records")
		w.contains(string(w.lastRequest().Body), secrets[user])
		for _, r := range w.model.Requests()[before:] {
			w.lacks(string(r.Body), secrets[people[1-i]])
		}
		record := w.feishu.Records(base)[1-i]
		equal(w, "the record", record.By+toJSON(record.Fields), fmt.Sprintf(`%s{"Item":"item of %[1]s","Who":[{"id":"%[1]s"},{"id":"ou_lee"}]}`, user))
	}
	inGroup(fsMember).ask("and mine again?")
	w.contains(string(w.lastRequest().Body), secrets[fsMember])
	w.lacks(string(w.lastRequest().Body), secrets[fsOwner])
	w.contains(inGroup(fsMember).ask("now theirs "+docs[fsOwner].Link()), "forbidden")
	equal(w, "cards in all", len(w.consentCards("")), 2)
	w.lacks(strings.Join(inGroup(fsOwner).heard(), " "), "user_code", secrets[fsOwner], secrets[fsMember])
}

func TestFeishuConsentOfTwoPeopleInAGroup(t *testing.T) { twoPeopleInAGroup(newWorld(t), "") }

func TestFeishuConsentSurvivesARestart(t *testing.T) {
	w := newWorld(t).start()
	c := w.feishuChat(fsMember)
	c.say(`feishu_task_create {"title":"Water plants"}`)
	card := w.consentCard(fsMember, 1)
	c.await("I need your consent")
	w.stop()
	w.start()
	w.kill()
	w.consentTo(card, fsMember)
	w.start()
	c.await("Created Water plants")
	w.kill()
	w.start()
	equal(w, "tasks", strings.Count(c.ask(listMyTasks), "Water plants"), 1)
	equal(w, "cards", len(w.consentCards("")), 1)
}

func TestFeishuConsentThatFails(t *testing.T) {
	w := newWorld(t).start()
	c := w.feishuChat(fsMember)
	c.say(listMyTasks)
	w.consentTo(w.consentCard(fsMember, 1), fsOwner)
	c.await("another account agreed")
	w.feishuChat(fsOwner).await("meant for someone else")
	w.contains(c.ask("/auth"), "not authorised")
	w.contains(w.feishuChat(fsOwner).ask("/auth"), "not authorised")

	c.say(listMyTasks)
	w.consentTo(w.consentCard(fsMember, 2), "")
	c.await("denied")

	c.say(listMyTasks)
	w.consentTo(w.consentCard(fsMember, 3), fsMember, "task:task:read")
	c.await("did not include task:task:read")
	equal(w, "calls", len(w.feishu.Calls("task/v2")), 0)
}

func (w *world) browse(address string) (status int, page string) {
	w.Helper()
	resp, err := http.Get(address)
	w.must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	w.must(err)
	return resp.StatusCode, string(body)
}

func TestFeishuConsentByRedirect(t *testing.T) {
	w := newWorld(t)
	callback := fmt.Sprintf("http://127.0.0.1:%d/feishu/oauth/callback", w.webPort)
	w.set("feishu", obj{"redirectUrl": callback})
	c := w.start().feishuChat(fsMember)
	visit := func(address string, status int, text string) {
		w.Helper()
		got, page := w.browse(address)
		w.contains(page, text)
		w.lacks(page, "<script>")
		equal(w, "status", got, status)
	}
	c.say(listMyTasks)
	link, err := url.Parse(consentLink(w.consentCard(fsMember, 1)))
	w.must(err)
	visit(callback+"?code=x&state=wrong", http.StatusBadRequest, "used or has expired")
	visit(callback+"?error=%3Cscript%3E&state="+link.Query().Get("state"), http.StatusBadRequest, "&lt;script&gt;")
	c.await("did not go through")

	c.say(listMyTasks)
	visit(w.consentTo(w.consentCard(fsMember, 2), fsOwner), http.StatusBadRequest, "another account")

	c.say(listMyTasks)
	back := w.consentTo(w.consentCard(fsMember, 3), fsMember)
	w.stop()
	w.start()
	visit(back, http.StatusOK, "Authorised")
	c.await("got: None.")
	visit(back, http.StatusBadRequest, "used or has expired")
	w.feishu.ExpireAccess(fsMember)
	w.contains(c.ask(listMyTasks), "got: None.")

	// Feishu's page would refuse a scope that the app lacks, and Parley would never hear of it.
	w.feishu.DisableScopes("calendar:calendar.event:create")
	c.say(`feishu_calendar_agenda {}`)
	visit(w.consentTo(w.consentCard(fsMember, 4), fsMember), http.StatusOK, "Authorised")
	c.await("got: Times are in")
	equal(w, "device requests", len(w.feishu.Calls("device")), 0)
}

func TestFeishuScopes(t *testing.T) {
	w := newWorld(t).start()
	c, owner := w.withTaskGrant(), w.feishuChat(fsOwner)
	w.lacks(w.consentCard(fsMember, 1).Text, "calendar", "docx")

	w.feishu.WithdrawScope(fsMember, "task:task:write")
	c.say(`feishu_task_create {"title":"Again"}`)
	w.lacks(w.consentCard(fsMember, 2).Text, "drive:drive")
	w.consentTo(w.consentCard(fsMember, 2), fsMember)
	c.await("Created Again")

	w.feishu.DisableScopes("task:task:write", "calendar:calendar.event:create")
	w.contains(c.ask(`feishu_task_create {"title":"No"}`), "The owner has been told")
	w.contains(owner.await("task:task:write"), "cli_test", "developer console")

	// Neither a scope of the area that the app lacks nor one that it has lost blocks the others.
	c.say(`feishu_calendar_agenda {}`)
	w.consentTo(w.consentCard(fsMember, 3), fsMember)
	c.await("got: Times are in")
	w.contains(c.ask(`feishu_calendar_create_event {"title":"No","start":"2027-01-01"}`), "the owner has been told")
	owner.await("calendar:calendar.event:create")
	equal(w, "cards", len(w.consentCards("")), 3)
}

func TestFeishuRefresh(t *testing.T) {
	w := newWorld(t).start()
	c := w.withTaskGrant()
	w.feishu.ExpireAccess(fsMember)
	w.contains(c.ask(strings.Repeat(listMyTasks+"\n", 4)), "got: None. | None. | None. | None.")
	equal(w, "refreshes", len(w.refreshCalls()), 1)

	w.kill() // the new refresh token must be on disk
	w.feishu.ExpireAccess(fsMember)
	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if string(c.Body) == "refresh_token" {
			return &feishutest.Fault{Status: http.StatusInternalServerError, Code: 20050, Message: "Server error"}
		}
		return nil
	})
	w.start()
	w.contains(c.ask(listMyTasks), "is kept; try again later")
	w.feishu.Intercept(nil)
	w.contains(c.ask(listMyTasks), "got: None.")
	equal(w, "refreshes", len(w.refreshCalls()), 3)
	equal(w, "cards", len(w.consentCards("")), 1)

	w.feishu.RevokeGrant(fsMember)
	c.say(`feishu_task_create {"title":"Back"}`)
	w.consentTo(w.consentCard(fsMember, 2), fsMember)
	c.await("Created Back")
	for _, call := range w.feishu.Calls("task/v2") {
		equal(w, "who called", call.User, fsMember)
	}
}

func TestFeishuConsentIsAskedOfWhoeverScheduledTheJob(t *testing.T) {
	w := newWorld(t).start()
	w.withTaskGrant()
	owner := w.feishuChat(fsOwner)
	owner.say("schedule " + toJSON(obj{"action": "add", "at": "1s", "prompt": "\n" + `feishu_task_create {"title":"Later"}`}))
	card := w.consentCard(fsOwner, 1)
	equal(w, "calls before consent", len(w.feishu.Calls("task/v2")), 1)
	w.consentTo(card, fsOwner)
	owner.await("Created Later")
	equal(w, "who called", w.feishu.Calls("task/v2")[1].User, fsOwner)
}

func TestFeishuConsentServesEveryRequestThatWaits(t *testing.T) {
	w := newWorld(t).start()
	c := w.feishuChat(fsMember)
	c.say(listMyTasks)
	c.say(`feishu_task_create {"title":"Second"}`)
	c.say(`feishu_calendar_agenda {}`)
	card := w.consentCard(fsMember, 2)
	w.contains(card.Text, "replaces my earlier card", "task:task:write", "calendar:calendar:read")
	w.consentTo(card, fsMember)
	c.await("got: None.")
	c.await("Created Second")
	c.await("got: Times are in")
	equal(w, "cards", len(w.consentCards("")), 2)
}

func TestFeishuAuthCommand(t *testing.T) {
	w := newWorld(t).start()
	c := w.withTaskGrant()
	w.contains(c.ask("/auth"), "task:task:read", "offline_access")
	w.contains(w.feishuChat(fsOwner).ask("/auth"), "not authorised")
	w.contains(w.telegramChat(tgMember).ask("/auth"), "in Feishu")
	w.contains(c.ask("/auth revoke"), "deleted")
	w.contains(c.ask("/auth"), "not authorised")
	c.say(listMyTasks)
	w.consentCard(fsMember, 2)
	equal(w, "calls", len(w.feishu.Calls("task/v2")), 1)
}

// Logs, sessions and model requests are searched for tokens after every test.
func TestFeishuTokensAreEncrypted(t *testing.T) {
	for name, env := range map[string][]string{"file": nil, "variable": {"PARLEY_SECRET_KEY=correct horse battery staple, twice over"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			plain := slices.Clone(w.env)
			w.env = append(w.env, env...)
			c := w.start().withTaskGrant()
			w.kill()
			w.must(filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() {
					data, _ := os.ReadFile(path)
					equal(w, path+" holds a token", regexp.MustCompile(`(access|refresh|device)CanaryToken`).Match(data), false)
				}
				return err
			}))
			key, err := os.Stat(filepath.Join(w.dir, "secret.key"))
			if equal(w, "there is a key file", err == nil, env == nil); err == nil {
				equal(w, "its mode", key.Mode().Perm(), 0o600)
			}
			w.env = append(plain, "PARLEY_SECRET_KEY=a key that nothing was encrypted with")
			w.start()
			c.say(`feishu_task_create {"title":"New key"}`)
			w.consentTo(w.consentCard(fsMember, 2), fsMember)
			c.await("Created New key")
		})
	}
}
