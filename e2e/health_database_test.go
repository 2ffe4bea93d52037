package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley/parley/internal/health"
)

func (w *world) remove(names ...string) {
	w.Helper()
	for _, name := range names {
		w.must(os.RemoveAll(filepath.Join(w.dir, name)))
	}
}

func (w *world) refusesToOpen(said ...string) {
	w.Helper()
	for _, command := range [][]string{{"serve"}, {"doctor"}, {"status"}, {"forget", "telegram:2"}, {"backup", "never.tar.gz"}} {
		w.contains(w.printed(false, command...), said...)
	}
}

func (w *world) tokenWorks(token string) bool {
	status, _ := w.probeWeb("/metrics", token)
	return status == http.StatusOK
}

func TestADatabaseDeletedWhileStoppedIsNoticed(t *testing.T) {
	w := newWorld(t).onFiles().start()
	w.telegramChat(tgMember).ask("a private remark")
	w.stop()
	w.remove("parley.db")
	w.refusesToOpen("parley.db is missing", "restore", "--accept-database")
	w.write("parley.db", "")
	w.refusesToOpen("parley.db is missing or empty")
	w.write("parley.db", strings.Repeat("not a database\n", 100))
	w.refusesToOpen("parley.db is damaged", "restore")
	w.remove("parley.db")

	w.contains(w.printedByDoctor("--accept-database"), "ok    database")
	w.start().telegramChat(tgMember).ask("again")
	w.contains(w.lastBody(), "a private remark")
	w.contains(w.run("forget", "telegram:2"), "1 sessions")
	equal(w, "their log", w.read(memberLog), "")
}

// printedByDoctor ignores the verdict, which also depends on this machine.
func (w *world) printedByDoctor(args ...string) string {
	stdout, stderr, _ := w.try("", append([]string{"doctor"}, args...)...)
	return stdout + stderr
}

func TestLogsThatOutliveTheirDatabaseAreNamed(t *testing.T) {
	w := newWorld(t).onFiles().start()
	w.telegramChat(tgMember).ask("a private remark")
	w.stop()
	w.remove("parley.db", "database.id") // which leaves what importing the logs would
	w.contains(w.printedByDoctor(), "warn  sessions", "telegram__4242.2")
	w.contains(w.printed(true, "forget", "telegram:2"), "does not know the owners of 1 private conversation", "telegram__4242.2")
}

func TestADatabaseDeletedWhileRunningIsSaved(t *testing.T) {
	for name, slip := range map[string]func(*world){
		"deleted":             func(w *world) { w.remove("parley.db") },
		"with its side files": func(w *world) { w.remove("parley.db", "parley.db-wal", "parley.db-shm") },
		"replaced":            func(w *world) { w.remove("parley.db"); w.write("parley.db", "") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).onFiles().start()
			before := w.token("before", "guest")
			slip(w)
			after := w.token("after", "guest")
			w.awaitTrouble(health.Database, 0)
			w.contains(w.printed(false, "doctor"), "fail  database", "parley.db was deleted or replaced", "parley backup")
			w.contains(w.scrape(before), "parley_database_ok 0")
			archive := filepath.Join(w.home, "backup.tar.gz")
			w.contains(w.printed(true, "backup", archive), "Warning", "was deleted")
			w.stop()

			w.refusesToOpen("parley.db is missing", "rescued.db")
			w.must(os.Rename(filepath.Join(w.dir, "rescued.db"), filepath.Join(w.dir, "parley.db")))
			equal(w, "the rescued tokens work", w.start().tokenWorks(before) && w.tokenWorks(after), true)
			w.stop()
			w.dir = filepath.Join(w.home, "restored")
			w.contains(w.printed(true, "restore", archive), "revoked", "parley token list")
			equal(w, "the restored tokens work", w.start().tokenWorks(before) && w.tokenWorks(after), true)
		})
	}
}

func TestADatabaseOverwrittenWhileRunningIsNotBackedUp(t *testing.T) {
	w := newWorld(t).onFiles().start()
	w.stop()
	older := w.read("parley.db")
	w.start().write("parley.db", older)
	w.contains(w.run("status"), "parley.db was overwritten")
	w.contains(w.fails("backup", "never.tar.gz"), "parley.db was overwritten")
}

func TestAnOlderOrForeignDatabaseIsRefused(t *testing.T) {
	w := newWorld(t).onFiles()
	w.save()
	w.token("stranger", "owner")
	foreign := w.read("parley.db")
	w.dir = filepath.Join(w.home, "second")
	w.save()
	token := w.token("leaked", "guest")
	older := w.read("parley.db")
	w.run("token", "revoke", "leaked")
	latest := w.read("parley.db")

	w.write("parley.db", foreign)
	w.refusesToOpen("parley.db is the database of another data directory")
	w.write("parley.db", older)
	w.refusesToOpen("parley.db is older", "revoked tokens", "--accept-database")
	equal(w, "the refused database is untouched", w.read("parley.db") == older, true)
	w.write("parley.db", latest)
	equal(w, "the revoked token works", w.start().tokenWorks(token), false)
	w.stop()

	w.write("parley.db", older)
	w.contains(w.printedByDoctor("--accept-database"), "parley token list")
	equal(w, "the token works once that is accepted", w.start().tokenWorks(token), true)
}

func TestACopyOverALeftoverLogIsSpared(t *testing.T) {
	for name, copyOf := range map[string]func(*world) string{
		"a copy of the file": func(w *world) string { w.stop(); defer w.start(); return w.read("parley.db") },
		"a backup's": func(w *world) string {
			archive := filepath.Join(w.home, "backup.tar.gz")
			w.run("backup", archive)
			content, err := exec.Command("tar", "-xzOf", archive, "parley.db").Output()
			w.must(err)
			return string(content)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).onFiles().start()
			token := w.token("kept", "guest")
			good := copyOf(w)
			w.telegramChat(tgMember).ask("later")
			w.kill()
			w.write("parley.db", good)
			w.refusesToOpen("parley.db does not fit", "move "+filepath.Join(w.dir, "parley.db-wal"))
			equal(w, "the copy is untouched", w.read("parley.db") == good, true)
			w.remove("parley.db-wal", "parley.db-shm")
			w.printedByDoctor("--accept-database")
			equal(w, "its token works", w.start().tokenWorks(token), true)
		})
	}
}

func TestACopiedDirectoryOpens(t *testing.T) {
	w := newWorld(t).onFiles().start()
	token := w.token("kept", "guest")
	w.telegramChat(tgMember).ask("hello")
	for _, end := range []func(){w.kill, w.stop} {
		end()
		w.remove("control.sock")
		copied := w.dir + "-copy"
		w.must(os.CopyFS(copied, os.DirFS(w.dir)))
		w.dir = copied
		equal(w, "the token works", w.start().tokenWorks(token), true)
		equal(w, "troubles", len(w.troubles()), 0)
	}
}
