package telegram

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// A richNode is any part of a rich message: the whole, a block, a list item, a
// table cell, a caption, a button or styled text. Their fields do not clash.
type richNode struct {
	Type    string     `json:"type"`
	Text    richText   `json:"text"`
	Summary richText   `json:"summary"`
	Caption richText   `json:"caption"`
	Credit  richText   `json:"credit"`
	Blocks  []richNode `json:"blocks"`

	Items       []richNode `json:"items"`
	Label       string     `json:"label"`
	HasCheckbox bool       `json:"has_checkbox"`
	Checked     bool       `json:"is_checked"`

	Cells   [][]richNode `json:"cells"`
	Columns int          `json:"colspan"`
	Rows    int          `json:"rowspan"`

	Button     *richNode  `json:"button"`
	Buttons    []richNode `json:"buttons"`
	Level      int        `json:"size"`
	Language   string     `json:"language"`
	Expression string     `json:"expression"`
	Emoji      string     `json:"alternative_text"`
	URL        string     `json:"url"`
	Email      string     `json:"email_address"`
	Phone      string     `json:"phone_number"`
	UnixTime   int64      `json:"unix_time"`
	User       user       `json:"user"`
	media
}

// richText is a string, a node or a list of these.
type richText struct {
	plain string
	node  *richNode
	parts []richText
}

// maxRichDepth bounds nesting, since each level is read, and its lines written, again by all those around it.
const (
	maxRichDepth = 100
	tooDeep      = "[nested too deeply to be read]"
)

func (t *richText) UnmarshalJSON(data []byte) error {
	if text.JSONDepth(data) > maxRichDepth {
		t.plain = tooDeep
		return nil
	}
	switch data[0] {
	case '"':
		_ = json.Unmarshal(data, &t.plain)
	case '[':
		_ = json.Unmarshal(data, &t.parts)
	case '{':
		_ = json.Unmarshal(data, &t.node)
	}
	// An error would end the decoding of the whole update. Without it, only a field of an unexpected type is left out.
	return nil
}

// A richReader writes a rich message as Markdown, and collects its mentions and files.
type richReader struct {
	body
	depth int
}

func richBody(whole richNode) body {
	var r richReader
	written := r.blocks(whole.Blocks, "\n\n")
	for i, k := range r.marks { // only whether a mark starts the message matters
		if i > 0 || !strings.HasPrefix(written, k.covered) {
			r.marks[i].Offset = 1
		}
	}
	if written == "" && len(r.files) == 0 {
		r.files = append(r.files, unsupported("rich message"))
	}
	r.text = written
	return r.body
}

func joinFilled(parts []string, gap string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), gap)
}

func (r *richReader) blocks(nodes []richNode, gap string) string {
	if r.depth == maxRichDepth && len(nodes) > 0 {
		return tooDeep
	}
	r.depth++
	defer func() { r.depth-- }()
	var written []string
	for _, n := range nodes {
		written = append(written, r.block(n))
	}
	return joinFilled(written, gap)
}

func (r *richReader) block(n richNode) string {
	files := n.attachments()
	r.files = append(r.files, files...)
	written := joinFilled([]string{r.inline(n.Summary), r.inline(n.Text), r.blocks(n.Blocks, "\n\n"), n.inWords()}, "\n")
	switch n.Type {
	case "heading":
		written = strings.Repeat("#", min(max(n.Level, 1), 6)) + " " + written
	case "pre":
		written = text.Fence(n.Language, written)
	case "blockquote", "expandable_blockquote", "pullquote":
		written = "> " + strings.ReplaceAll(written, "\n", "\n> ")
	case "divider":
		written = "---"
	case "mathematical_expression":
		written = "$$" + n.Expression + "$$"
	case "list":
		written = r.list(n.Items)
	case "table":
		written = r.table(n.Cells)
	case "buttons":
		var buttons []string
		for _, button := range n.Buttons {
			buttons = append(buttons, r.styled(button))
		}
		written = strings.Join(buttons, " | ")
	case "paragraph", "footer", "anchor", "collage", "slideshow", "details": // they may be empty
	default:
		if written == "" && len(files) == 0 {
			r.files = append(r.files, unsupported(text.Line(n.Type, 40)+" block"))
		}
	}
	return joinFilled([]string{written, r.inline(n.Caption)}, "\n") + r.credit(n)
}

func (r *richReader) credit(n richNode) string {
	if credit := r.inline(n.Credit); credit != "" {
		return "\n— " + credit
	}
	return ""
}

func (r *richReader) list(items []richNode) string {
	var lines []string
	for _, item := range items {
		marker := cmp.Or(item.Label, "-") + " "
		if item.HasCheckbox {
			marker += checkbox(item.Checked)
		}
		lines = append(lines, marker+strings.ReplaceAll(r.blocks(item.Blocks, "\n"), "\n", "\n   "))
	}
	return strings.Join(lines, "\n")
}

var cellEscaper = strings.NewReplacer("|", `\|`, "\n", "<br>")

// table keeps each value in its column, by leaving empty the places that a merged cell covers.
func (r *richReader) table(rows [][]richNode) string {
	const maxColumns = 20 // Telegram's limit
	var lines []string
	freeFrom := map[int]int{} // the row, by column
	for row, cells := range rows {
		var values []string
		for _, cell := range cells {
			for freeFrom[len(values)] > row {
				values = append(values, "")
			}
			value := cellEscaper.Replace(r.inline(cell.Text))
			for range min(max(cell.Columns, 1), maxColumns) {
				freeFrom[len(values)] = row + cell.Rows
				values = append(values, value)
				value = ""
			}
		}
		lines = append(lines, "| "+strings.Join(values, " | ")+" |")
	}
	return strings.Join(lines, "\n")
}

func (r *richReader) inline(t richText) string {
	if t.node != nil {
		return r.styled(*t.node)
	}
	var out strings.Builder
	out.WriteString(t.plain)
	for _, part := range t.parts {
		out.WriteString(r.inline(part))
	}
	return out.String()
}

// styled keeps the styles that change what words mean.
func (r *richReader) styled(n richNode) string {
	if n.Button != nil {
		n = *n.Button
	}
	written := r.inline(n.Text)
	switch n.Type {
	case "mention", "text_mention", "bot_command":
		r.marks = append(r.marks, mark{entity{Type: n.Type, User: n.User}, written})
	case "strikethrough":
		return "~~" + written + "~~"
	case "code":
		return "`" + written + "`"
	case "superscript":
		return "^(" + written + ")"
	case "subscript":
		return "_(" + written + ")"
	case "mathematical_expression":
		return "$" + n.Expression + "$"
	case "custom_emoji":
		return n.Emoji
	case "date_time":
		return written + " (" + time.Unix(n.UnixTime, 0).UTC().Format(time.RFC3339) + ")"
	}
	if target := cmp.Or(n.URL, n.Email, n.Phone, written); target != written {
		return "[" + written + "](" + target + ")"
	}
	return written + r.credit(n)
}
