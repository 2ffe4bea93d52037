package prompt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
)

const (
	// ReadResultTool is the name of the tool that pages through a result which was cut.
	ReadResultTool = "read_result"

	// maxMedia bounds the images and documents of one request; older ones are left out.
	maxMedia      = 20
	maxMediaBytes = 20 << 20
	// blankBytes is what is left of an old tool result.
	blankBytes = 200

	privateResult = "[This result is private to the person who asked for it.]"
)

var mediaTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}

// A renderer turns the window's lines into what one model may see of them in one turn.
type renderer struct {
	Input
	prefix  string
	bound   bool // see bindsReasoning
	ownFrom int  // the index of this turn's first line

	blankBefore int               // the index before which results and media are left out
	mediaFrom   int               // the index before which there are too many media to send
	rejected    map[string]bool   // turns, by inbox key
	hidden      map[string]bool   // calls and tasks' reports made with someone else's credentials, by id
	files       map[string][]byte // the media that may be sent, by path

	ownIDs                                 map[string]bool // of the calls that this model wrote
	sentMedia, sentOldMedia, sentStructure bool
}

func newRenderer(in Input) *renderer {
	r := &renderer{Input: in, bound: bindsReasoning(in.Model.Settings), ownFrom: len(in.Window) - len(Own(in.Window, in.Turn)),
		rejected: RejectedTurns(in.Window), hidden: map[string]bool{}, files: map[string][]byte{}, ownIDs: map[string]bool{}}
	for i, e := range in.Window {
		if e.UUID != "" && e.UUID == in.State.BlankBefore {
			r.blankBefore = i
		}
		if !r.foreign(i) {
			continue
		}
		if e.Subtype == sessions.SubtypeUnasked {
			r.hidden[e.UUID] = true
		}
		for _, result := range e.Message.Content.Of(sessions.BlockToolResult) {
			r.hidden[result.ToolUseID] = true
		}
	}
	r.chooseMedia()
	return r
}

// foreign reports whether a line is private, and not for this turn to see. In a
// group, outside text must not get at what its person alone was shown earlier.
func (r *renderer) foreign(i int) bool {
	owner := r.Window[i].PrivateTo
	return owner != "" && (owner != r.Person || r.Group && r.Outside && i < r.ownFrom)
}

// RejectedTurns returns the inbox keys of the turns that prompts leave out.
func RejectedTurns(window []sessions.Entry) map[string]bool {
	rejected := map[string]bool{}
	for _, e := range window {
		if e.Subtype == sessions.SubtypeRejected {
			rejected[e.Inbox] = true
		}
	}
	return rejected
}

// chooseMedia reads the files that go with the request. The newest have first claim on the room.
func (r *renderer) chooseMedia() {
	from := r.blankBefore
	if r.Fidelity == OwnMedia {
		from = max(from, r.ownFrom)
	} else if r.Fidelity != Whole {
		return
	}
	count, size := 0, 0
	for i := len(r.Window) - 1; i >= from; i-- {
		for _, b := range r.Window[i].Message.Content {
			if !r.takes(b) {
				continue
			}
			data := r.ReadFile(b.Path, maxMediaBytes)
			count++
			size += len(data)
			if count <= maxMedia && size <= maxMediaBytes {
				r.files[b.Path] = data
			} else if i < r.ownFrom {
				r.mediaFrom = i + 1
				return
			}
		}
	}
}

func (r *renderer) takes(b sessions.Block) bool {
	images := r.Model.Settings.Images
	return b.Path != "" && (b.Type == sessions.BlockImage && (images == nil || *images) || b.Type == sessions.BlockDocument && r.Model.TakesPDF())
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
	prefix := r.Window[i].Prefix
	if prefix == r.prefix {
		return true
	}
	// Reasoning of an earlier turn may repeat a result that this speaker must not see.
	safe := i >= r.ownFrom || !r.Group && len(r.hidden) == 0
	return safe && !r.bound && originOf(prefix) == originOf(r.prefix)
}

// signature changes whenever old lines would be rendered differently.
func (r *renderer) signature() string {
	first, viewer := "", ""
	if len(r.Window) > 0 {
		first = r.Window[0].UUID
	}
	if len(r.hidden) > 0 {
		viewer = r.Person
	}
	if len(r.hidden) > 0 && r.Outside {
		viewer = r.Turn
	}
	return fmt.Sprintln(first, viewer, r.Fidelity, r.blankBefore, r.mediaFrom, len(r.rejected), r.ResultBytes)
}

func (r *renderer) render(i int) (content sessions.Content) {
	e := r.Window[i]
	switch {
	case e.Undoes != "" && e.Context != "":
		return sessions.Text(e.Context)
	case e.Type != sessions.User && e.Type != sessions.Assistant, r.Fidelity == OwnTurn && i < r.ownFrom:
		return nil
	case r.rejected[e.Inbox] && e.Context != "":
		return sessions.Text("[A request that the provider refused is left out here.]")
	case r.rejected[e.Inbox]:
		return nil
	case r.hidden[e.UUID]:
		return sessions.Text(privateResult)
	case e.Context != "":
		content = make(sessions.Content, 1, 1+len(e.Message.Content))
		content[0] = sessions.Block{Type: sessions.BlockText, Text: e.Context}
	}
	foreign := r.foreign(i)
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
			keep = r.replays(i) && r.Fidelity < PlainText
			r.sentStructure = r.sentStructure || keep
		case sessions.BlockImage, sessions.BlockDocument:
			b = r.media(b, i)
			keep = e.Type == sessions.User && !foreign
		case sessions.BlockToolUse:
			r.ownIDs[b.ID] = sameModel
			b = r.call(b, r.replays(i))
			keep = e.Type == sessions.Assistant
		case sessions.BlockToolResult:
			b = r.result(b, i)
			keep = e.Type == sessions.User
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

func (r *renderer) media(b sessions.Block, i int) sessions.Block {
	name := cmp.Or(b.Path, "an image")
	if i < max(r.blankBefore, r.mediaFrom) {
		return Note("%s is no longer shown here", name)
	}
	data := r.files[b.Path]
	old := i < r.ownFrom
	kind := http.DetectContentType(data)
	if slices.Contains(mediaTypes, kind) && (kind == "application/pdf") == (b.Type == sessions.BlockDocument) && (!old || r.Fidelity == Whole) {
		r.sentMedia = r.sentMedia || !old
		r.sentOldMedia = r.sentOldMedia || old
		return sessions.Block{Type: b.Type, Path: b.Path, MediaType: kind, Data: data}
	}
	return Note("%s could not be shown to you. You have not seen it: say so, and do not guess what it shows", name)
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func (r *renderer) call(b sessions.Block, fresh bool) sessions.Block {
	if r.hidden[b.ID] || !IsObject(b.Input) {
		b.Input = json.RawMessage("{}")
	}
	if r.Fidelity >= PlainText {
		return Note("called %s with %s", b.Name, b.Input)
	}
	if !fresh {
		b.Opaque = nil
	}
	b.Name = cmp.Or(text.Head(unsafeInName.ReplaceAllString(b.Name, "_"), 64), "unnamed")
	r.sentStructure = true
	return b
}

// IsObject reports whether a call's input is a JSON object.
func IsObject(input json.RawMessage) bool {
	return bytes.HasPrefix(bytes.TrimSpace(input), []byte("{")) && json.Valid(input)
}

func (r *renderer) result(b sessions.Block, i int) sessions.Block {
	result, limit := cmp.Or(b.Content.Text(), "(no output)"), r.ResultBytes
	if i < r.blankBefore {
		limit = min(limit, blankBytes)
	}
	if r.hidden[b.ToolUseID] {
		result = privateResult
	} else if shown := text.Head(result, limit); len(shown) < len(result) {
		result = fmt.Sprintf("%s\n[%d of %d bytes shown; %s {\"id\":%q,\"offset\":%[2]d} gives more]",
			shown, len(shown), len(result), ReadResultTool, b.ToolUseID)
	}
	if r.Fidelity >= PlainText {
		return Note("result: %s", result)
	}
	b.Content = sessions.Text(result)
	return b
}
