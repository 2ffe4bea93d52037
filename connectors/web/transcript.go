package web

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter/workspace"
)

type itemKind int

const (
	asked    itemKind = iota // by a person
	prompted                 // by a schedule, a task's end or a hook
	answered
	remarked // by Parley itself
	called
	sentFile
	summary
	divider
)

// An item is one thing in a transcript.
type item struct {
	kind itemKind
	line sessions.Entry
	// id is unique in the page.
	id, text string
	// call has its result, unless that is still to come.
	call   sessions.Block
	result *sessions.Block
	files  []attachment
	// sent has the copies that the line's turn sent.
	sent []string
}

// An attachment is a workspace file, with what the model was told of it.
type attachment struct {
	path, detail string
}

func shown(e sessions.Entry) bool {
	return (e.Type != sessions.Meta || e.Subtype == sessions.SubtypeSent) && (e.Undoes == "" || e.Message.Content.Text() != "")
}

// readPage reads the lines before an offset, and more until it parts no result from its call.
func (c *Console) readPage(name string, before int64) (history.Page, error) {
	page, err := c.options.History.Read(name, before, linesShown, shown)
	for err == nil && page.Before != 0 && len(page.Entries[0].Message.Content.Of(sessions.BlockToolResult)) > 0 {
		var earlier history.Page
		earlier, err = c.options.History.Read(name, page.Before, 1, shown)
		page.Entries = append(earlier.Entries, page.Entries...)
		page.Before = earlier.Before
	}
	return page, err
}

// A turnFacts is what the lines of one turn tell about each other.
type turnFacts struct {
	unasked bool
	sent    []string
	linked  []string // those of sent that its answer shows in place
}

func factsOf(entries []sessions.Entry) map[string]turnFacts {
	turns := map[string]turnFacts{}
	for _, e := range slices.Backward(entries) {
		turn := turns[e.Inbox]
		switch {
		case e.Subtype == sessions.SubtypeSent:
			turn.sent = append(turn.sent, e.Message.Content.Text())
		case e.Type == sessions.Assistant && turn.sent != nil:
			markdown.ReplaceLinks(e.Message.Content.Text(), func(l markdown.Link) (string, bool) {
				turn.linked = append(turn.linked, copyOf(l.Target, turn.sent))
				return "", false
			})
		}
		// Released logs mark a schedule's turn only by its key.
		turn.unasked = turn.unasked || e.Subtype == sessions.SubtypeUnasked || e.Subtype == sessions.SubtypeOutside || strings.HasPrefix(e.Inbox, "schedule/")
		turns[e.Inbox] = turn
	}
	return turns
}

// copyOf returns the sent file that a link's target names, or "".
func copyOf(target string, sent []string) string {
	unescaped, _ := url.PathUnescape(target) // then only the target itself counts
	for _, kept := range sent {
		name := "/" + workspace.Original(kept)
		if !strings.HasPrefix(target, "http") && (strings.HasSuffix("/"+target, name) || strings.HasSuffix("/"+unescaped, name)) {
			return kept
		}
	}
	return ""
}

func itemsOf(entries []sessions.Entry) (items []item) {
	turns := factsOf(entries)
	for i, e := range entries {
		it := item{line: e, id: "l" + cmp.Or(domID(e.UUID), strconv.Itoa(i)), text: e.Message.Content.Text(), sent: turns[e.Inbox].sent}
		hasContent := it.classify(turns[e.Inbox])
		if hasContent {
			items = append(items, it)
		}
		for n, b := range e.Message.Content {
			items = addBlock(items, item{line: e, id: it.id + "-" + strconv.Itoa(n), sent: it.sent}, b)
		}
	}
	return items
}

// classify sets the item's kind, and reports whether its line has anything to show but tool calls.
func (it *item) classify(turn turnFacts) bool {
	e := it.line
	switch {
	case e.Compaction != nil:
		it.kind = divider
	case e.IsCompactSummary:
		it.kind = summary
	case e.Subtype == sessions.SubtypeSent:
		it.kind = sentFile
		return !slices.Contains(turn.linked, it.text)
	case e.Type == sessions.System:
		it.kind = remarked
	case e.Type == sessions.Assistant:
		it.kind = answered
		return strings.TrimSpace(it.text) != "" && (!turn.unasked || !words.MeansSilence(it.text))
	case len(e.Message.Content.Of(sessions.BlockToolResult)) > 0:
		return false
	case turn.unasked:
		it.kind = prompted
	default:
		it.text, it.files = unpack(e.Message.Content)
	}
	return true
}

// addBlock adds a call, or gives a result to its call.
func addBlock(items []item, it item, b sessions.Block) []item {
	it.kind = called
	switch b.Type {
	case sessions.BlockToolUse:
		it.call = b
		return append(items, it)
	case sessions.BlockToolResult:
		for i, earlier := range slices.Backward(items) {
			if earlier.kind == called && earlier.result == nil && earlier.call.ID == b.ToolUseID {
				items[i].result = &b
				return items
			}
		}
		it.result = &b
		return append(items, it)
	}
	return items
}

// fileOfCall returns what a call of send_file sent, in a log that has no line for that.
func (it item) fileOfCall() string {
	var in struct{ Path string }
	if it.call.Name != "send_file" || it.result == nil || it.result.IsError || it.sent != nil || json.Unmarshal(it.call.Input, &in) != nil {
		return ""
	}
	return in.Path
}

var attachedNote = regexp.MustCompile(`^\[attached: (.*), \d+ bytes\]$`)

// unpack parts what a person said from their files. A file is a note, its content, and perhaps more notes.
func unpack(content sessions.Content) (said string, files []attachment) {
	var rest sessions.Content
	since := -1 // blocks since the last file's note
	for i, b := range content {
		isNote := strings.HasPrefix(b.Text, "[") && strings.HasSuffix(b.Text, "]") && (i < len(content)-1 || strings.Contains(b.Text, "read_file"))
		if match := attachedNote.FindStringSubmatch(b.Text); match != nil {
			files = append(files, attachment{path: match[1]})
			since = 0
		} else if since == 0 || since > 0 && isNote {
			files[len(files)-1].detail += strings.Trim(b.Text, "`\n") + "\n"
			since++
		} else {
			rest = append(rest, b)
			since = -1
		}
	}
	return rest.Text(), files
}

// key names the message that a person's line holds, whichever version it is.
func (it item) key() string { return cmp.Or(it.line.Source, it.line.Inbox) }
