package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/sessions"
)

// A renderer turns the window's lines into what one model may see of them in one turn.
type renderer struct {
	*turn
	window      []sessions.Entry
	fidelity    fidelity
	prefix      string
	resultBytes int
	bound       bool // see bindsReasoning
	ownFrom     int  // the index of this turn's first line

	blankBefore int               // the index before which results and media are left out
	mediaFrom   int               // the index before which there are too many media to send
	rejected    map[string]bool   // turns, by inbox key
	hidden      map[string]bool   // calls made with someone else's credentials, by id
	files       map[string][]byte // the media that may be sent, by path

	ownIDs                                 map[string]bool // of the calls that this model wrote
	sentMedia, sentOldMedia, sentStructure bool
}

func (t *turn) renderer(modelName string, f fidelity) *renderer {
	m := t.settings.Models[modelName]
	r := &renderer{turn: t, window: t.log.Window(), fidelity: f, resultBytes: t.resultBytes(),
		rejected: map[string]bool{}, hidden: map[string]bool{}, files: map[string][]byte{},
		ownIDs: map[string]bool{}, bound: bindsReasoning(m)}
	r.ownFrom = len(r.window) - len(t.own())
	takes := map[string]bool{sessions.BlockImage: m.Images == nil || *m.Images, sessions.BlockDocument: takesPDF(m)}
	media, mediaBytes := 0, 0
	for i, e := range slices.Backward(r.window) { // the newest media have first claim on the room
		wanted := (f == whole || f == ownMedia && i >= r.ownFrom) && i >= r.blankBefore
		if e.UUID != "" && e.UUID == t.log.State().BlankBefore {
			r.blankBefore = i
		}
		if e.Subtype == sessions.SubtypeRejected {
			r.rejected[e.Inbox] = true
		}
		for _, b := range e.Message.Content {
			if b.Type == sessions.BlockToolResult && e.PrivateTo != "" && e.PrivateTo != t.caller.Person {
				r.hidden[b.ToolUseID] = true
			}
			if !wanted || !takes[b.Type] || b.Path == "" || r.mediaFrom > 0 {
				continue
			}
			data, _ := t.options.Workspaces.Read(t.caller.Conversation, b.Path, maxMediaBytes) // the model is told if there is none
			if media, mediaBytes = media+1, mediaBytes+len(data); media <= maxMedia && mediaBytes <= maxMediaBytes {
				r.files[b.Path] = data
			} else if i < r.ownFrom {
				r.mediaFrom = i + 1
			}
		}
	}
	return r
}

func takesPDF(m config.Model) bool {
	if m.PDF != nil {
		return *m.PDF
	}
	return m.Protocol == config.Anthropic || m.Protocol == config.AgentSDK || strings.HasPrefix(m.BaseURL, "https://api.openai.com/")
}

var unboundModels = regexp.MustCompile(`claude-(3|[a-z]+-4)|deepseek|kimi|glm|minimax|qwen`)

// bindsReasoning reports whether a model refuses its own reasoning once the
// prompt before it has changed, as Claude does since Fable 5.1. Others need
// theirs back all the same.
func bindsReasoning(m config.Model) bool {
	name := strings.ToLower(m.Model)
	mayBeClaude := m.Protocol == config.Anthropic || strings.Contains(name, "claude")
	return mayBeClaude && !unboundModels.MatchString(name)
}

// replays reports whether a line's reasoning and signatures go back to the model.
func (r *renderer) replays(i int) bool {
	prefix := r.window[i].Prefix
	if prefix == r.prefix {
		return true
	}
	// Reasoning of an earlier turn may repeat a result that this speaker must not see.
	safe := i >= r.ownFrom || !r.caller.Group && len(r.hidden) == 0
	return safe && !r.bound && originOf(prefix) == originOf(r.prefix)
}

// signature changes whenever old lines would be rendered differently.
func (r *renderer) signature() string {
	first, viewer := "", ""
	if len(r.window) > 0 {
		first = r.window[0].UUID
	}
	if len(r.hidden) > 0 {
		viewer = r.caller.Person
	}
	return fmt.Sprintln(first, viewer, r.fidelity, r.blankBefore, r.mediaFrom, len(r.rejected), r.resultBytes)
}

func (r *renderer) render(i int) (content sessions.Content) {
	e := r.window[i]
	switch {
	case e.Type != sessions.User && e.Type != sessions.Assistant, r.fidelity == ownTurn && i < r.ownFrom:
		return nil
	case r.rejected[e.Inbox] && e.Context != "":
		return sessions.Text("[A request that the provider refused is left out here.]")
	case r.rejected[e.Inbox]:
		return nil
	case e.Context != "":
		content = sessions.Text(e.Context)
	}
	foreign := e.PrivateTo != "" && e.PrivateTo != r.caller.Person
	sameModel := originOf(e.Prefix) == originOf(r.prefix)
	for _, b := range e.Message.Content {
		var keep bool
		switch b.Type {
		case sessions.BlockText:
			keep = strings.TrimSpace(b.Text) != ""
			if !sameModel {
				b.Opaque = nil
			}
		case sessions.BlockReasoning:
			keep = r.replays(i) && r.fidelity < plainText
			r.sentStructure = r.sentStructure || keep
		case sessions.BlockImage, sessions.BlockDocument:
			b, keep = r.media(b, i), e.Type == sessions.User && !foreign
		case sessions.BlockToolUse:
			r.ownIDs[b.ID] = sameModel
			b, keep = r.call(b, r.replays(i)), e.Type == sessions.Assistant
		case sessions.BlockToolResult:
			b, keep = r.result(b, i), e.Type == sessions.User
		default:
			keep = false
		}
		if keep {
			content = append(content, b)
		}
	}
	if len(content.Of(sessions.BlockReasoning)) == len(content) {
		return nil
	}
	return content
}

func note(format string, args ...any) sessions.Block {
	return sessions.Block{Type: sessions.BlockText, Text: "[" + fmt.Sprintf(format, args...) + "]"}
}

func (r *renderer) media(b sessions.Block, i int) sessions.Block {
	name := cmp.Or(b.Path, "an image")
	if i < max(r.blankBefore, r.mediaFrom) {
		return note("%s is no longer shown here", name)
	}
	data, old := r.files[b.Path], i < r.ownFrom
	kind := http.DetectContentType(data)
	if slices.Contains(mediaTypes, kind) && (kind == "application/pdf") == (b.Type == sessions.BlockDocument) && (!old || r.fidelity == whole) {
		r.sentMedia, r.sentOldMedia = r.sentMedia || !old, r.sentOldMedia || old
		return sessions.Block{Type: b.Type, Path: b.Path, MediaType: kind, Data: data}
	}
	return note("%s could not be shown to you. You have not seen it: say so, and do not guess what it shows", name)
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func (r *renderer) call(b sessions.Block, fresh bool) sessions.Block {
	if r.hidden[b.ID] || !isObject(b.Input) {
		b.Input = json.RawMessage("{}")
	}
	if r.fidelity >= plainText {
		return note("called %s with %s", b.Name, b.Input)
	}
	if !fresh {
		b.Opaque = nil
	}
	b.Name = cmp.Or(text.Head(unsafeInName.ReplaceAllString(b.Name, "_"), 64), "unnamed")
	r.sentStructure = true
	return b
}

func isObject(input json.RawMessage) bool {
	return bytes.HasPrefix(bytes.TrimSpace(input), []byte("{")) && json.Valid(input)
}

func (r *renderer) result(b sessions.Block, i int) sessions.Block {
	result, limit := cmp.Or(b.Content.Text(), "(no output)"), r.resultBytes
	if i < r.blankBefore {
		limit = min(limit, blankBytes)
	}
	if r.hidden[b.ToolUseID] {
		result = "[This result is private to the person who asked for it.]"
	} else if shown := text.Head(result, limit); len(shown) < len(result) {
		result = fmt.Sprintf("%s\n[%d of %d bytes shown; %s {\"id\":%q,\"offset\":%[2]d} gives more]",
			shown, len(shown), len(result), readResultTool, b.ToolUseID)
	}
	if r.fidelity >= plainText {
		return note("result: %s", result)
	}
	b.Content = sessions.Text(result)
	return b
}
