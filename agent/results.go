package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// resultText is a result's text, and its structured data unless the text repeats that.
func resultText(result toolcenter.Result) string {
	data := string(result.Structured)
	if result.Text == "" || data == "" || repeats(result.Text, data) {
		return cmp.Or(result.Text, data)
	}
	return result.Text + "\n" + data
}

// repeats reports whether a text is the same as some JSON data. Servers wrap
// what is not an object in one, such as {"result": …}, and may give each item
// of a list as a text of its own.
func repeats(said, data string) bool {
	values, structured := jsonValues(said), jsonValues(data)
	if reflect.DeepEqual(values, structured) {
		return true
	}
	if len(structured) != 1 {
		return false
	}
	wrapper, _ := structured[0].(map[string]any)
	for key, inner := range wrapper {
		if len(wrapper) == 1 && (key == "result" || key == "content") {
			return inner == said || reflect.DeepEqual(values, inner) || reflect.DeepEqual(values, []any{inner})
		}
	}
	return false
}

// jsonValues returns the values in s, or nil if it holds anything else. The decoder bounds their depth.
func jsonValues(s string) (values []any) {
	decoder := json.NewDecoder(strings.NewReader(s))
	decoder.UseNumber()
	for {
		var value any
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return nil
		}
		values = append(values, value)
	}
}

// keptMedia is what became of a result's files.
type keptMedia struct {
	notes  []string
	images sessions.Content
	// toSend are the pictures that the tool made, which the person gets too.
	toSend []string
}

// keepMedia saves a result's files to the workspace, and fits its pictures for the model.
func (t *turn) keepMedia(ctx context.Context, tool string, media []toolcenter.Media) (kept keptMedia, err error) {
	for _, m := range media {
		isPicture := strings.HasPrefix(m.Type, "image/") || document.PictureType(m.Data) != ""
		name, inWorkspace := strings.CutPrefix(m.URI, workspace.Mount+"/")
		if !inWorkspace {
			name, err = t.agent.options.Workspaces.Add(t.caller.Conversation, "results", mediaName(tool, m), m.Data)
			if err != nil {
				return kept, err
			}
			kept.notes = append(kept.notes, fmt.Sprintf("[%s, %d bytes, saved as %s]", m.Type, len(m.Data), name))
		}
		if !isPicture {
			continue
		}
		if !inWorkspace && !t.onlyFetches(tool) {
			kept.toSend = append(kept.toSend, name)
			kept.notes = append(kept.notes, sentNote(name))
		}
		image, err := t.readPicture(ctx, name, m.Data)
		if err != nil {
			kept.notes = append(kept.notes, fmt.Sprintf("[%s could not be shown to you: %v]", name, err))
		}
		kept.images = append(kept.images, image...)
	}
	return kept, nil
}

// onlyFetches reports whether a tool is a built-in reader, whose pictures are for the model to look at.
func (t *turn) onlyFetches(name string) bool {
	tool, ok := t.agent.options.Tools.Find(t.caller, name)
	return ok && tool.ReadOnly && tool.Server == ""
}

func sentNote(name string) string { return "[" + name + " is sent to the user]" }

func mediaName(tool string, m toolcenter.Media) string {
	if name := path.Base(m.URI); path.Ext(name) != "" {
		return name
	}
	_, subtype, _ := strings.Cut(m.Type, "/")
	if extensions, _ := mime.ExtensionsByType(m.Type); len(extensions) > 0 && !slices.Contains(extensions, "."+subtype) {
		return tool + extensions[0]
	}
	return tool + "." + cmp.Or(subtype, "bin")
}
