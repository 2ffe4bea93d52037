package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley/parley/internal/base/secret"
	feishutest "github.com/parley/parley/internal/fake/feishu"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/store/storetest"
)

// oldData holds data directories as earlier versions wrote them. Add one when
// a format changes, and never change one that is there. v1 is of commit e911484.
// From it on, each was left by a kill -9 in the middle of a turn.
const oldData = "testdata/data"

var writeData = flag.String("write-data", "", "make TestWriteDataDirectory add a directory of this name to "+oldData)

const oldGrant = `{"token":{"access_token":"u-dummy","refresh_token":"ur-dummy"},"scopes":["offline_access"]}`

// useOldConfig gives the variables by which the directory's own config finds this world's fakes.
func (w *world) useOldConfig() {
	telegram, feishu := w.connectors["telegram"].(obj), w.connectors["feishu"].(obj)
	for name, value := range (obj{"TELEGRAM_BOT_TOKEN": telegram["botToken"], "TELEGRAM_API_URL": telegram["apiUrl"],
		"FEISHU_APP_SECRET": feishu["appSecret"], "FEISHU_DOMAIN": feishu["domain"],
		"MODEL_URL": w.mainModel()["baseUrl"], "MODEL_KEY": w.mainModel()["apiKey"], "ASK_PORT": w.askPort}) {
		w.env = append(w.env, fmt.Sprint(name, "=", value))
	}
}

// withGrants opens the sealed values of a server that has stopped.
func (w *world) withGrants(do func(store.Vault[json.RawMessage])) {
	s, err := store.Open(w.Context(), filepath.Join(w.dir, "parley.db"), slog.Default())
	w.must(err)
	do(store.Vault[json.RawMessage]{Store: s, Box: &secret.Box{Path: filepath.Join(w.dir, "secret.key")}, Kind: "feishu-grant"})
	w.must(s.Close())
}

// newKey is given to a directory that moves to PostgreSQL.
const newKey = "the key of the nodes"

func (w *world) checkResealedGrant() {
	sealed, err := storetest.Query[[]byte](w.database, `SELECT value FROM sealed WHERE kind = 'feishu-grant'`)
	w.must(err)
	equal(w, "grants", len(sealed), 1)
	grant, err := (&secret.Box{Key: newKey}).Open("feishu-grant/feishu:cli_test:"+fsMember, sealed[0])
	w.must(err)
	equal(w, "the grant", string(grant), oldGrant)
}

// addLaterFormats stores what v1 could not.
func (w *world) addLaterFormats() {
	c := w.telegramChat(tgMember)
	c.ask(`memory_save {"text":"I am allergic to peanuts","pinned":true}`)
	c.ask(`delegate {"task":"a task of its own"}`)
	c.ask("taken back")
	c.ask("/undo")
	w.setSecret("telegram:2", "GITHUB_TOKEN", "a dummy value")
}

func (w *world) checkLaterFormats() {
	w.telegramChat(tgMember).ask("what shall we cook?")
	w.contains(w.lastBody(), "allergic to peanuts", "echo: a task of its own")
	w.lacks(w.lastBody(), "taken back")
	w.contains(w.run("sessions", "list"), "task__")
	w.contains(w.run("secret", "list", "--person", "telegram:2"), "GITHUB_TOKEN")
	w.contains(w.run("audit", "--admin"), "pair link")
}

func (w *world) checkCutOffTurn() {
	equal(w, "the answer", w.telegramChat(tgOwner).await("got:"), "got: Wrote 1 bytes to slow.txt.")
	equal(w, "calls of the tool", strings.Count(w.read("sessions/telegram__4242.1.jsonl"), `"tool_started"`), 1)
}

func TestWriteDataDirectory(t *testing.T) {
	if *writeData == "" {
		t.Skip("it runs only with -write-data NAME")
	}
	w := newWorld(t).onFiles()
	w.useOldConfig()
	w.write("config/connectors.json", `{
  "web": { "port": 0 }, "mcp": { "port": 0 }, "mcpAsk": { "enabled": true, "port": "${ASK_PORT}" },
  "telegram": { "owners": [1], "allowFrom": [2], "pacing": false }, // the token is in the environment
  "feishu": { "appId": "cli_test", "allowFrom": ["ou_member"], "pacing": false },
}
`)
	w.write("config/agent.json", `{ "timezone": "UTC", "models": { "main": { "baseUrl": "${MODEL_URL}", "apiKey": "${MODEL_KEY}", "model": "fake" } } }`+"\n")
	w.launch()
	w.awaitConnectors()
	c := w.telegramChat(tgMember)
	c.ask("before the new start")
	c.ask("/new")
	c.ask(`memory_save {"text":"我吃素食, I am vegetarian"}`)
	c.ask(`write_file {"path":"list.txt","content":"apples"}`)
	w.contains(c.ask(`schedule {"action":"add","reminder":"Stretch.","at":"2099-01-01T09:00:00Z"}`), "2099")
	w.addLaterFormats()
	w.feishuChat(fsMember).ask("你好")
	w.run("pair", "link", "telegram:2", "feishu:cli_test:"+fsMember)
	w.run("pair", "approve", strings.Split(w.telegramChat(tgStranger).ask("hi"), "pair approve ")[1][:8])
	token := w.token("agent", "member")
	w.connect(w.askPort, token, stateless, nil).askWith(obj{"message": "an old question", "sessionId": "会话 1"})
	w.stop()
	w.withGrants(func(grants store.Vault[json.RawMessage]) {
		identities, err := grants.Store.Identities(w.Context())
		w.must(err)
		for _, i := range identities {
			if strings.HasSuffix(i.Identity, fsMember) {
				w.must(grants.Put(w.Context(), store.VaultKey{Owner: i.Person, Name: i.Identity}, json.RawMessage(oldGrant)))
			}
		}
	})
	w.hold()
	w.launch()
	calls := len(w.model.Requests())
	w.telegramChat(tgOwner).say(`write_file {"path":"slow.txt","content":"x"}`)
	w.awaitRequests(calls + 2)
	w.eventually("the message to be acknowledged", func() bool { return w.telegram.Unconfirmed() == 0 })
	w.kill()
	w.remove("control.sock", "parley.db-shm", "reserve")
	w.write("dummy-token", token)
	w.must(os.Remove(filepath.Join(w.dir, "parley.lock")))
	w.must(os.CopyFS(filepath.Join(oldData, *writeData), os.DirFS(w.dir)))
}

func TestOldDataDirectoriesOpenWhole(t *testing.T) {
	versions, err := os.ReadDir(oldData)
	if err != nil || len(versions) == 0 {
		t.Fatal("there is no old data directory: ", err)
	}
	for _, version := range versions {
		t.Run(version.Name(), func(t *testing.T) {
			w := newWorld(t)
			w.must(os.CopyFS(w.dir, os.DirFS(filepath.Join(oldData, version.Name()))))
			w.useOldConfig()
			if w.database != "" {
				w.env = append(w.env, "PARLEY_SECRET_KEY="+newKey)
				w.run("migrate")
			}
			w.telegram.RestartIDs() // below the ids that the inbox has seen
			w.telegram.Open(tgOwner)
			w.launch()
			w.awaitConnectors()

			if version.Name() >= "v1" {
				w.checkCutOffTurn()
			}
			if version.Name() >= "v2" {
				w.checkLaterFormats()
			}
			w.contains(w.run("usage", "--by", "model", "--days", "36500"), "main", "cost unknown")
			c := w.telegramChat(tgMember)
			equal(w, "the workspace", c.ask(`read_file {"path":"list.txt"}`), "got: apples")
			w.contains(w.lastBody(), "Wrote 6 bytes to list.txt")
			w.lacks(w.lastBody(), "before the new start")
			w.contains(w.run("sessions", "show", "telegram__4242.2"), "echo: before the new start")
			w.contains(c.ask("/schedules"), "Stretch.", "2099")
			equal(w, "who was let in by pairing", w.telegramChat(tgStranger).ask("hi"), "echo: hi")

			// The note was saved on Telegram, by the same person.
			w.feishu.Say(feishutest.Incoming{From: fsMember, ID: "om_new", Text: `memory_search {"query":"素食"}`})
			w.feishuChat(fsMember).await("#1 我吃素食, I am vegetarian")
			w.contains(w.lastBody(), "echo: 你好")

			asker := w.connect(w.askPort, w.read("dummy-token"), stateless, nil)
			w.contains(asker.text("listSessions", obj{}), `"会话 1"`)
			w.contains(asker.text("getSessionHistory", obj{"sessionId": "会话 1"}), "echo: an old question")
			w.stop()
			w.lacks(w.log.String(), "damaged", "not applied", "cannot be read")
			if w.database != "" {
				w.checkResealedGrant()
				return
			}
			w.withGrants(func(grants store.Vault[json.RawMessage]) {
				keys, err := grants.Keys(w.Context())
				w.must(err)
				equal(w, "grants", len(keys), 1)
				grant, err := grants.Get(w.Context(), keys[0])
				w.must(err)
				equal(w, "the grant", string(grant), oldGrant)
			})
		})
	}
}
