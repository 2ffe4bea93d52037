package feishu

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

const maxCardDepth = 100

// upgradeNotice is what stands for a 2.0 card wherever its JSON was not asked for.
var upgradeNotice = regexp.MustCompile(`(?i)^(\[image\]|\s)*(请升级至最新版本客户端，以查看内容|(please )?upgrade .{0,30}(app|client).{0,20} to view .{0,20})$`)

// cardText writes a card as Markdown, or returns "" if it has no words. The card
// may be as it was sent, in either schema, as Feishu parsed it, or as events reduce it.
func cardText(raw []byte) string {
	card := asObject(raw)
	if inner := cmp.Or(scalar(card["json_card"]), scalar(card["user_dsl"])); inner != "" {
		raw = []byte(inner)
	}
	if text.JSONDepth(raw) > maxCardDepth {
		return ""
	}
	var r cardReader
	attachment := cmp.Or(scalar(card["json_attachment"]), string(card["json_attachment"]))
	_ = json.Unmarshal([]byte(attachment), &r) // without it, people go by their ids
	if said := strings.TrimSpace(r.block(raw)); !upgradeNotice.MatchString(said) {
		return said
	}
	return ""
}

// A cardObject is any object in a card. Each tag has other fields, and a field
// of one name is text under one tag and an element under another.
type cardObject map[string]json.RawMessage

func asObject(raw json.RawMessage) (o cardObject) {
	_ = json.Unmarshal(raw, &o) // else it is not one
	return o
}

func asList(raw json.RawMessage) (list []json.RawMessage) {
	_ = json.Unmarshal(raw, &list) // else it is not one
	return list
}

// scalar returns a string or a number, and "" for anything else.
func scalar(raw json.RawMessage) string {
	var s string
	var n json.Number
	if json.Unmarshal(raw, &s) != nil && json.Unmarshal(raw, &n) == nil {
		return n.String()
	}
	return s
}

// first returns the first of the fields that is there. The parsed form spells some differently.
func (o cardObject) first(keys ...string) json.RawMessage {
	for _, key := range keys {
		if value := o[key]; len(value) > 0 && !slices.Contains([]string{`""`, "[]", "{}", "null"}, string(value)) {
			return value
		}
	}
	return nil
}

// translated returns a field, or else one language of those that hold its translations.
func (o cardObject) translated(key string, translations ...string) json.RawMessage {
	if value := o.first(key); value != nil {
		return value
	}
	languages := asObject(o.first(translations...))
	return languages.first(append([]string{"zh_cn", "en_us"}, slices.Sorted(maps.Keys(languages))...)...)
}

// address returns where a link, a button or a whole card leads.
func (o cardObject) address() string {
	for _, key := range []string{"href", "url", "default_url", "multi_url", "card_link", "cardLink", "config", "action"} {
		if inner := asObject(o[key]); inner != nil {
			if address := inner.address(); address != "" {
				return address
			}
		} else if address := scalar(o[key]); address != "" {
			return address
		}
	}
	for _, raw := range asList(o.first("behaviors", "actions")) {
		if action := asObject(raw); scalar(action["type"]) == "open_url" {
			return action.address()
		}
	}
	return ""
}

// A cardReader has the names that come beside a parsed card.
type cardReader struct {
	Mentioned map[string]struct{ Content string } `json:"at_users"`
	Persons   map[string]struct{ Content string }
}

func joinLines(lines []string) string {
	for i, line := range lines {
		lines[i] = strings.Trim(line, "\n")
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

// block writes each of a list's elements on a line of its own.
func (r cardReader) block(raw json.RawMessage) string {
	var lines []string
	for _, item := range asList(raw) {
		lines = append(lines, r.inline(item))
	}
	if lines == nil {
		return r.inline(raw)
	}
	return joinLines(lines)
}

// inline runs a list's elements together.
func (r cardReader) inline(raw json.RawMessage) string {
	if o := asObject(raw); o != nil {
		return r.element(o)
	}
	var out strings.Builder
	for _, item := range asList(raw) {
		piece := r.inline(item)
		if strings.HasSuffix(out.String(), "\n") && piece != "\n" {
			piece = strings.TrimPrefix(piece, "\n")
		}
		out.WriteString(piece)
	}
	return out.String() + scalar(raw)
}

func (r cardReader) element(o cardObject) string {
	tag := scalar(o["tag"])
	maps.Copy(o, asObject(o["property"])) // the parsed form keeps its fields there
	apart := func(s string) string { return "\n" + s + "\n" }
	switch tag {
	case "br":
		return "\n"
	case "hr":
		return apart("---")
	case "markdown", "markdown_v1", "lark_md", "plain_text", "text", "fallback_text":
		return r.words(o)
	case "heading":
		level, _ := strconv.Atoi(scalar(o["level"]))
		return apart(strings.Repeat("#", min(max(level, 1), 6)) + " " + r.words(o))
	case "blockquote":
		return apart("> " + strings.ReplaceAll(r.words(o), "\n", "\n> "))
	case "code_span":
		return "`" + r.words(o) + "`"
	case "code_block":
		return apart(text.Fence(scalar(o["language"]), r.code(o)))
	case "list":
		return apart(r.list(o))
	case "table":
		return apart(r.table(o))
	case "chart":
		return apart("[chart] " + string(o.first("chart_spec", "chartSpec")))
	case "img", "image", "img_combination", "audio", "video":
		kind := cmp.Or(map[string]string{"audio": "audio", "video": "video"}[tag], "image")
		return strings.TrimSpace("[" + kind + "] " + r.inline(o.first("title", "alt")))
	case "at", "person", "person_v1", "avatar":
		return r.person(o)
	case "person_list":
		var names []string
		for _, person := range asList(o["persons"]) {
			names = append(names, r.person(asObject(person)))
		}
		return strings.Join(names, ", ")
	case "at_all":
		return "@all"
	case "emoji":
		return "[" + scalar(o["key"]) + "]"
	case "local_datetime":
		return when("", scalar(o.first("milliseconds", "millisecond")))
	case "checker":
		if string(o["checked"]) == "true" {
			return "[x] " + r.words(o)
		}
		return "[ ] " + r.words(o)
	}
	return r.container(o)
}

// words returns the text of an element that holds one run of it.
func (r cardReader) words(o cardObject) string {
	if pieces := o.first("elements"); pieces != nil {
		return r.inline(pieces)
	}
	return cmp.Or(r.inline(o.translated("content", "i18nContent", "i18n_content", "i18n")), r.inline(o.first("text", "fallback")))
}

// container writes the card itself, a layout, a link, a control, or an element that is not known.
func (r cardReader) container(o cardObject) string {
	lines := []string{r.block(o.translated("header", "i18n_header"))}
	for _, key := range []string{"title", "subtitle", "text_tag_list", "textTagList", "label", "text"} {
		lines = append(lines, r.block(o[key]))
	}
	lines = append(lines, r.block(o.translated("content", "i18nContent", "i18n_content")), r.block(o.translated("elements", "i18n_elements")))
	for _, key := range []string{"body", "fields", "columns", "extra", "options"} {
		lines = append(lines, r.block(o[key]))
	}
	for _, action := range asList(o["actions"]) {
		if control := asObject(action); control["tag"] != nil { // the others say what a press does
			lines = append(lines, r.element(control))
		}
	}
	lines = append(lines, r.block(o.first("default_value", "defaultValue", "initial_date", "initialDate", "initial_time", "initialTime",
		"initial_datetime", "initialDatetime", "placeholder")))
	said := joinLines(lines)
	address := o.address()
	switch {
	case address == "":
		return said
	case said == "" || strings.Contains(said, "\n"):
		return joinLines([]string{said, address})
	}
	return "[" + said + "](" + address + ")"
}

func (r cardReader) person(o cardObject) string {
	id := scalar(o.first("userID", "user_id", "id"))
	return "@" + cmp.Or(scalar(o["user_name"]), r.Mentioned[id].Content, r.Persons[id].Content, id)
}

// code joins a parsed block's lines, each of which is a list of coloured pieces.
func (r cardReader) code(o cardObject) string {
	var lines []string
	for _, line := range asList(o["contents"]) {
		var code strings.Builder
		for _, piece := range asList(asObject(line)["contents"]) {
			code.WriteString(scalar(asObject(piece)["content"]))
		}
		lines = append(lines, strings.TrimSuffix(code.String(), "\n"))
	}
	return cmp.Or(strings.Join(lines, "\n"), r.words(o))
}

func (r cardReader) list(o cardObject) string {
	var lines []string
	for i, raw := range asList(o["items"]) {
		item := asObject(raw)
		marker := "- "
		if scalar(item["type"]) == "ol" {
			marker = cmp.Or(scalar(item["order"]), strconv.Itoa(i+1)) + ". "
		}
		level, _ := strconv.Atoi(scalar(item["level"]))
		lines = append(lines, strings.Repeat("    ", min(max(level, 0), 10))+marker+r.words(item))
	}
	return joinLines(lines)
}

var inCell = strings.NewReplacer("|", `\|`, "\n", "<br>")

func (r cardReader) table(o cardObject) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
	var keys, titles []string
	for _, raw := range asList(o["columns"]) {
		column := asObject(raw)
		key := scalar(column["name"])
		if slices.Contains(keys, key) { // its cells would be written twice, and those of a table within them four times
			continue
		}
		keys = append(keys, key)
		titles = append(titles, inCell.Replace(r.inline(column.first("display_name", "displayName", "name"))))
	}
	lines := []string{line(titles), line(slices.Repeat([]string{"---"}, len(keys)))}
	for _, raw := range asList(o["rows"]) {
		row := asObject(raw)
		var cells []string
		for _, key := range keys {
			cell := row[key]
			if parsed := asObject(cell)["data"]; parsed != nil {
				cell = parsed
			}
			cells = append(cells, inCell.Replace(r.block(cell)))
		}
		lines = append(lines, line(cells))
	}
	return joinLines(lines)
}
