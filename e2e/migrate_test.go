package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley/parley/internal/store/storetest"
)

// contents is all that is in the data directory's files.
func (w *world) contents() (all string) {
	w.must(fs.WalkDir(os.DirFS(w.dir), ".", func(path string, _ fs.DirEntry, err error) error {
		all += path + "\n" + w.read("./"+path)
		return err
	}))
	return all
}

func TestMigrateTakesAllOfAKilledServer(t *testing.T) {
	if !storetest.HasPostgres() {
		t.Skip("PARLEY_TEST_DATABASE_URL names no PostgreSQL database")
	}
	w := newWorld(t)
	database := w.database
	w.onFiles().set("telegram", obj{"streaming": false})
	w.write("knowledge/leave.md", "# Leave\n\n年假有二十天. Holidays are twenty days.")
	w.write("sessions/cli__odd.jsonl", "\xef\xbb\xbf"+`{"type":"user","message":{"role":"user","content":"old"}}`+"\r\nnot JSON \x00\xff\n"+`{"type":"us`)
	release := w.hold()
	w.start()
	c := w.telegramChat(tgMember)
	const search = `knowledge_search {"query":"年假"}`
	w.eventually("the handbook to be read", func() bool { return strings.Contains(c.ask(search), "twenty days") })
	c.ask(`memory_save {"text":"a\u0000b"}`)
	c.ask(`memory_save {"text":"soon forgotten"}`)
	c.ask("/memory delete 2")
	_, _, err := w.try("CanaryToken-own", "secret", "set", "KEY", "--person", "telegram:2")
	w.must(err)
	calls := len(w.model.Requests())
	c.say(`write_file {"path":"slow.txt","content":"x"}`)
	w.awaitRequests(calls + 2)
	w.contains(w.fails("migrate"), "PARLEY_DATABASE_URL")
	w.useDatabase(database)
	w.contains(w.fails("migrate"), "in use")
	w.kill()
	release()
	w.contains(w.fails("serve"), "parley migrate")

	before := w.contents()
	shared := filepath.Join(w.home, "shared")
	w.env = append(w.env, "PARLEY_WORKSPACES="+shared, "PARLEY_SECRET_KEY=a-new-key")
	w.must(os.WriteFile(shared, nil, 0o600))
	w.contains(w.fails("migrate"), shared)
	w.must(os.Remove(shared))
	w.contains(w.run("migrate"), "log_lines", "passages_search", "sealed")
	equal(w, "the source is untouched", w.contents() == before, true)
	w.contains(w.fails("migrate"), "not empty")
	for _, log := range []string{memberLog, "sessions/cli__odd.jsonl"} {
		equal(w, log, w.read(log), w.read("./"+log))
	}

	w.start()
	c.await("got: Wrote 1 bytes")
	equal(w, "the file", c.ask(`read_file {"path":"slow.txt"}`), "got: x")
	w.contains(c.ask(search), "twenty days")
	w.contains(c.ask(`memory_save {"text":"new"}`), "3")
	w.contains(w.run("secret", "list", "--person", "telegram:2"), "KEY")
	equal(w, "the mended log's answer", w.run("ask", "--session", "odd", "again"), "echo: again")
	w.contains(w.lastBody(), `"old`)
	torn, err := storetest.Query[[]byte](database, `SELECT torn FROM logs WHERE name = 'cli__odd'`)
	w.must(err)
	equal(w, "what was torn", string(torn[0]), `{"type":"us`)
}
