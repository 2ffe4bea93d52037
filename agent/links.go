package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	sendFileTool   = "send_file"
	maxLinkedFiles = 10
)

var (
	// fileScheme is what models put before a file's path.
	fileScheme = text.Pattern(`^(?i:sandbox|file|attachment|workspace):/*`)
	anyScheme  = text.Pattern(`^(?:[[:alpha:]][[:alnum:]+.-]*:|//|#)`)
)

type sendFileInput struct {
	Path string `json:"path"`
}

// linkedFiles are the workspace files that one answer names.
type linkedFiles struct {
	turn  *turn
	names []string
}

// attachLinked replaces the model's links to workspace files with their labels.
// For a chat it returns the files as posts, to be committed with the answer and
// so sent once. For other callers it logs them.
func (t *turn) attachLinked(ctx context.Context, answer *Answer) (posts []store.Outbound) {
	if t.steps == 0 || answer.Status != Done || t.message.Task != nil { // a task's links are for its parent
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the answer is whole, so a late stop takes nothing from it
	files := linkedFiles{turn: t}
	answer.Text = markdown.ReplaceLinks(answer.Text, func(link markdown.Link) (string, bool) { return files.take(ctx, link) })
	for i, name := range files.names {
		kept := t.keepSent(name)
		if t.caller.Bot == "" {
			if err := t.journal.Append(sentEntry(kept)); err != nil {
				t.logger.Warn("a sent file could not be logged", "err", err)
			}
			continue
		}
		reply := t.message.reply(fmt.Sprint("/file", i), "")
		reply.File = kept
		reply.Conversation = t.caller.Conversation
		posts = append(posts, store.Outbound{Bot: t.caller.Bot, Chat: t.caller.Chat, Reply: encode(reply)})
	}
	return posts
}

// take notes a link's file for sending, and returns what stands for the link.
func (f *linkedFiles) take(ctx context.Context, link markdown.Link) (with string, ok bool) {
	t, language := f.turn, f.turn.caller.Language
	marked := fileScheme().MatchString(link.Target)
	if !marked && anyScheme().MatchString(link.Target) {
		return "", false
	}
	name, found := t.linkedFile(link.Target)
	label := cmp.Or(strings.TrimSpace(link.Label), text.Code(path.Base(name)))
	switch {
	case !found: // a bare path may be one of a repository or a site
		meantFile := marked || link.Image || strings.HasPrefix(link.Target, workspace.Mount+"/") || strings.HasPrefix(link.Target, "./")
		return words.LinkMissing.In(language, label), meantFile
	case slices.Contains(f.names, name) || t.hasSent(name):
		return label, true
	case len(f.names) == maxLinkedFiles:
		return words.LinkTooMany.In(language, label, maxLinkedFiles), true
	}
	tools := t.agent.options.Tools
	tool, offered := tools.Find(t.caller, sendFileTool)
	if !offered || tools.Decide(t.caller, tool) != toolcenter.Allow {
		return words.LinkRefused.In(language, label), true
	}
	input := json.RawMessage(text.JSON(sendFileInput{name}))
	if tools.Call(ctx, toolcenter.Call{Name: sendFileTool, Input: input, Caller: t.caller}).IsError {
		return words.LinkUnusable.In(language, label, text.Size(workspace.MaxFileBytes)), true
	}
	f.names = append(f.names, name)
	return label, true
}

// linkedFile returns the path in the workspace that a link's target names, and whether a file is there.
func (t *turn) linkedFile(target string) (name string, found bool) {
	folder, err := t.agent.options.Workspaces.Path(t.caller.Conversation)
	if err != nil {
		return target, false
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return target, false
	}
	defer root.Close()
	// A shell with no sandbox shows the real folder, and some models expect their maker's.
	tops := []string{workspace.Mount, filepath.ToSlash(folder), "/mnt/data"}
	if fileScheme().MatchString(target) {
		target = fileScheme().ReplaceAllString(target, "/")
		tops = append(tops, "")
	}
	spellings := []string{target}
	if address, err := url.Parse(target); err == nil {
		spellings = append(spellings, address.Path)
	}
	for _, spelling := range spellings {
		name = relativeTo(spelling, tops...)
		if stat, err := root.Stat(name); err == nil && stat.Mode().IsRegular() {
			return name, true
		}
	}
	return name, false
}

// relativeTo cleans a path, and cuts from it the first of the folders that holds it.
func relativeTo(name string, folders ...string) string {
	name = path.Clean(name)
	for _, folder := range folders {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			return rest
		}
	}
	return name
}

// hasSent reports whether a tool sent the file in this turn, before or after a restart.
func (t *turn) hasSent(name string) bool {
	sending := map[string]bool{} // by the call's id
	for _, e := range t.journal.own() {
		for _, call := range e.Message.Content.Of(sessions.BlockToolUse) {
			var in sendFileInput
			sending[call.ID] = call.Name == sendFileTool && json.Unmarshal(call.Input, &in) == nil && relativeTo(in.Path, workspace.Mount) == name
		}
		for _, result := range e.Message.Content.Of(sessions.BlockToolResult) {
			if sending[result.ToolUseID] && !result.IsError || strings.Contains(result.Content.Text(), sentNote(name)) {
				return true
			}
		}
	}
	return false
}
