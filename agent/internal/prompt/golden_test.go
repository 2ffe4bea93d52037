package prompt

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

var update = flag.Bool("update", false, "rewrite the requests in testdata")

// TestWhatTheModelSees builds the request for each NAME.jsonl in testdata, and
// compares it with NAME.txt. The log's last turn is the one being answered.
func TestWhatTheModelSees(t *testing.T) {
	for name, change := range map[string]func(*Input, *Persona){
		"tools":      func(*Input, *Persona) {},
		"group":      func(in *Input, p *Persona) { in.Group, p.Group = true, true },
		"compacted":  func(*Input, *Persona) {},
		"after-harm": func(*Input, *Persona) {},
		"plain-text": func(in *Input, _ *Persona) { in.Fidelity = PlainText },
	} {
		t.Run(name, func(t *testing.T) {
			in := openLog(t, name)
			persona := Persona{Prompt: "You work for a bakery."}
			change(&in, &persona)
			in.Frame = NewFrame(persona, toolbox(in.State))
			got, path := Describe(Build(in).Request), filepath.Join("testdata", name+".txt")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("the request is not that of %s (%v); if that is meant, run with -update:\n%s", path, err, got)
			}
		})
	}
}

func openLog(t *testing.T, name string) Input {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	logs, err := sessions.OpenDir(sessions.Options{Path: dir})
	if err != nil {
		t.Fatal(err)
	}
	log, err := logs.Open(name, sessions.Header{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	window := log.Window()
	in := inputFor(0, window...)
	in.State, in.Turn = log.State(), window[len(window)-1].Inbox
	return in
}

func toolbox(state sessions.State) Toolbox {
	center := toolcenter.New(toolcenter.Options{})
	tool := func(name, description string, listing toolcenter.Listing) toolcenter.Tool {
		t := toolcenter.Tool{Name: name, Description: description, Listing: listing, Schema: json.RawMessage(`{"type":"object"}`),
			Run: func(context.Context, toolcenter.Call) (toolcenter.Result, error) { return toolcenter.Result{}, nil }}
		if strings.HasPrefix(name, "mcp_") {
			t.Server, t.Instructions = "shop", "Prices are in cents."
		}
		return t
	}
	center.Set("test", tool("read_file", "Read a file.", toolcenter.Loaded), tool(ReadResultTool, "Read more of a result.", toolcenter.Unlisted),
		tool("mcp_shop__price", "Look up a price. It needs the product.", toolcenter.Stub))
	return Toolbox{Visible: center.List(toolcenter.Caller{Role: toolcenter.Member}), Loaded: state.Loaded,
		Catalog: center.Catalog, CatalogBytes: 3000, AdviceBytes: 3000}
}

func TestAFrameIsBuiltAgainWhenAToolChanges(t *testing.T) {
	frames, box := NewFrames(), toolbox(sessions.State{})
	first := frames.Get(Persona{}, box)
	if frames.Get(Persona{}, box) != first {
		t.Error("the same tools gave another frame")
	}
	box.Visible = append([]*toolcenter.Tool{{Name: "other"}}, box.Visible[1:]...)
	if got := frames.Get(Persona{}, box).Tools[0].Name; got != "other" {
		t.Errorf("the first tool is still %s", got)
	}
}
