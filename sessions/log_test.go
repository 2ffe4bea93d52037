package sessions

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	m.Run()
}

type fataler interface{ Fatal(...any) }

func must(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func newDir(t *testing.T) *Dir {
	d, err := OpenDir(Options{Path: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return d
}

func open(t fataler, d *Dir, name string) *Log {
	l, err := d.Open(name, Header{Channel: "c", ID: "id", Owner: "p"})
	must(t, err)
	return l
}

func said(text string) Entry { return Entry{Type: User, Message: Message{Content: Text(text)}} }

// reread returns the texts of a log's window, as a new process would see them.
func reread(t fataler, d *Dir, name string) string {
	l := open(t, d, name)
	defer l.Close()
	var texts []string
	for _, e := range l.Window() {
		texts = append(texts, e.Message.Content.Text())
	}
	return strings.Join(texts, " ")
}

func TestWindowInMemoryEqualsWindowOnDisk(t *testing.T) {
	d := newDir(t)
	rapid.Check(t, func(t *rapid.T) {
		l := open(t, d, "log")
		defer func() { must(t, errors.Join(l.Close(), d.Remove("log"))) }()
		view := func(l *Log) string {
			data, err := json.Marshal([]any{l.last, l.State(), append([]Entry{}, l.Window()...)})
			must(t, err)
			return string(data)
		}
		t.Repeat(map[string]func(*rapid.T){
			"say": func(t *rapid.T) { // some lines span the reader's chunks
				must(t, l.Append(said(rapid.String().Draw(t, "text")+strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 0, 0, 17_000}).Draw(t, "padding")))))
			},
			"call": func(t *rapid.T) {
				must(t, l.Append(Entry{Type: Assistant, Message: Message{Content: Content{{Type: BlockToolUse, ID: "1", Input: json.RawMessage(`{"a":"<"}`)}}}},
					Entry{Type: Meta, Subtype: SubtypeToolStarted, CallID: "1"}))
			},
			"set": func(t *rapid.T) { must(t, l.SetState(State{Model: rapid.String().Draw(t, "model")})) },
			"compact": func(t *rapid.T) {
				kept := []string{""}
				for _, e := range l.Window() {
					if !e.IsCompactSummary {
						kept = append(kept, e.UUID)
					}
				}
				must(t, l.Compact(Compaction{FirstKept: rapid.SampledFrom(kept).Draw(t, "kept")}, l.State(), rapid.SampledFrom([]string{"", "gist"}).Draw(t, "summary")))
			},
			"": func(t *rapid.T) {
				again := open(t, d, "log")
				defer again.Close()
				if view(l) != view(again) {
					t.Fatalf("in memory: %.2000s\non disk: %.2000s", view(l), view(again))
				}
			},
		})
	})
}

func TestLogCutAtAnyByteGoesOn(t *testing.T) {
	d := newDir(t)
	l := open(t, d, "whole")
	must(t, l.Append(said("a"), said("b")))
	must(t, errors.Join(l.Compact(Compaction{FirstKept: l.Window()[1].UUID}, State{}, "gist"), l.Close()))
	whole, err := os.ReadFile(filepath.Join(string(d.logs.(folder)), "whole.jsonl"))
	must(t, err)
	var windows []string
	for n := range len(whole) + 1 {
		must(t, os.WriteFile(filepath.Join(string(d.logs.(folder)), "cut.jsonl"), whole[:n], 0o600))
		l := open(t, d, "cut")
		must(t, errors.Join(l.Append(said("z")), l.Close()))
		windows = slices.Compact(append(windows, reread(t, d, "cut")))
	}
	if want := []string{"z", "a z", "a b z", "gist b z"}; !slices.Equal(windows, want) {
		t.Errorf("got %q, want %q", windows, want)
	}
}

// After a loss of power a file may have its new length, with zeros for what was not synced.
func TestZerosLeftByAPowerCutAreDropped(t *testing.T) {
	d := newDir(t)
	path := filepath.Join(string(d.logs.(folder)), "log.jsonl")
	l := open(t, d, "log")
	must(t, errors.Join(l.Append(said("a"), said("b")), l.Close()))
	whole, err := os.ReadFile(path)
	must(t, err)
	for synced := range len(whole) {
		must(t, os.WriteFile(path, append(whole[:synced:synced], make([]byte, 600)...), 0o600))
		l := open(t, d, "log")
		must(t, errors.Join(l.Append(said("z")), l.Close()))
		stored, err := os.ReadFile(path)
		must(t, err)
		for line := range strings.Lines(string(stored)) {
			if e := (Entry{}); json.Unmarshal([]byte(line), &e) != nil || e.SessionID != "id" {
				t.Fatalf("with %d bytes synced, the log has the line %.200q", synced, line)
			}
		}
		if info, err := d.Stat("log"); err != nil || info.Owner != "p" {
			t.Fatalf("with %d bytes synced, the owner is %q: %v", synced, info.Owner, err)
		}
	}
}

func TestLostKeptLineRevivesNoEarlierConversation(t *testing.T) {
	d := newDir(t)
	l := open(t, d, "log")
	must(t, errors.Join(l.Append(said("forgotten")), l.Compact(Compaction{}, State{}, ""), l.Append(said("kept")),
		l.Compact(Compaction{FirstKept: "a line that was damaged"}, State{}, "gist"), l.Close()))
	if got := reread(t, d, "log"); got != "gist kept" {
		t.Errorf("got %q", got)
	}
}

func TestRestoreAppendsOnlyWhatWasLost(t *testing.T) {
	d := newDir(t)
	l := open(t, d, "log")
	must(t, l.Append(said("a")))
	size := l.size
	must(t, l.Append(said("b"), said("c")))
	lines := l.Unsynced()
	must(t, errors.Join(l.file.Truncate(size+9), l.Close()))
	for range 2 {
		l = open(t, d, "log")
		must(t, errors.Join(l.Restore(lines), l.Close()))
		if got := reread(t, d, "log"); got != "a b c" {
			t.Errorf("got %q", got)
		}
	}
}

func TestLongestIDKeepsItsOwner(t *testing.T) {
	d := newDir(t)
	want := Header{Version: Version, Channel: "c", ID: strings.Repeat("\x01", 512), Owner: "p"}
	l, err := d.Open(Name(want.Channel, want.ID), want)
	must(t, err)
	defer l.Close()
	if info, err := d.Stat(l.name); err != nil || info.Header != want {
		t.Errorf("got %+v, %v", info.Header, err)
	}
}

func TestLogsSavedByEditors(t *testing.T) {
	d := newDir(t)
	line := func(text string) string {
		return fmt.Sprintf(`{"type":"user","message":{"role":"user","content":%q},"uuid":%[1]q}`, text)
	}
	must(t, os.WriteFile(filepath.Join(string(d.logs.(folder)), "windows.jsonl"), []byte("\ufeff"+line("a")+"\r\n\r\n"+line("b")), 0o600))
	if got := reread(t, d, "windows"); got != "a b" {
		t.Errorf("got %q", got)
	}
	must(t, os.WriteFile(filepath.Join(string(d.logs.(folder)), "spaced.jsonl"), []byte("\ufeff\r\n \n"+`{"type":"meta","header":{"version":1,"owner":"p_1"}}`+"\n"), 0o600))
	if info, err := d.Stat("spaced"); err != nil || info.Owner != "p_1" {
		t.Errorf("after blank lines, the header is %+v, %v", info.Header, err)
	}
	must(t, os.WriteFile(filepath.Join(string(d.logs.(folder)), "wide.jsonl"), []byte("\xff\xfe{\x00"), 0o600))
	if _, err := d.Open("wide", Header{}); !errors.Is(err, ErrUnreadable) {
		t.Errorf("UTF-16 gave %v", err)
	}
}

func TestAnOddTimeCostsNoMessage(t *testing.T) {
	ten := time.Date(2026, 2, 1, 10, 0, 0, 0, time.UTC)
	for spelt, want := range map[string]time.Time{
		`"2026-02-01T10:00:00.000Z"`: ten, `"2026-02-01 10:00:00"`: ten, `"2026-02-01T18:00:00+0800"`: ten, `"Sunday"`: {}, `1769940000`: {}, `null`: {},
	} {
		e, ok := decode(trimLine([]byte(`{"type":"user","message":{"content":"a"},"timestamp":` + spelt + "},\r")))
		if !ok || e.Message.Content.Text() != "a" || !e.Timestamp.Equal(want) {
			t.Errorf("%s gave %v, %v", spelt, e, ok)
		}
	}
}

func TestALogThatChangedWhileClosedIsReadAgain(t *testing.T) {
	folder := t.TempDir()
	dir, err := OpenDir(Options{Path: folder})
	if err != nil {
		t.Fatal(err)
	}
	said := func(more ...Entry) (texts string) {
		t.Helper()
		log, err := dir.Open("a", Header{})
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(log.Append(more...), log.Close()); err != nil {
			t.Fatal(err)
		}
		for _, e := range log.Window() {
			texts += e.Message.Content.Text()
		}
		return texts
	}
	said(Entry{Type: User, Message: Message{Content: Text("red")}})
	path := filepath.Join(folder, "a.jsonl")
	stored, _ := os.ReadFile(path) // what follows fails without it
	edited := bytes.Replace(stored, []byte("red"), []byte("tan"), 1)
	if err := errors.Join(os.WriteFile(path, edited, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(time.Second))); err != nil {
		t.Fatal(err)
	}
	if got := said(); got != "tan" {
		t.Errorf("after an edit of the same length: %q", got)
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if got := said(); got != "" {
		t.Errorf("after its removal: %q", got)
	}
}
