package feishu

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
)

const (
	mentionAll = "@_all"
	// An attachment's Ref is messageRef and an id, or "TYPE/MESSAGE/KEY".
	messageRef   = "message/"
	maxForwarded = 100
	maxQuote     = 64 << 10
)

type mention struct {
	Key, Name string
	// ID is an object in events, and a string in the REST API.
	ID json.RawMessage
}

func (m mention) openID() string {
	var id struct {
		OpenID string `json:"open_id"`
	}
	if json.Unmarshal(m.ID, &id) != nil {
		_ = json.Unmarshal(m.ID, &id.OpenID) // else it has none
	}
	return id.OpenID
}

// content has the fields of every kind of message.
type content struct {
	Text, Title, Name, Topic string
	Latitude, Longitude      string
	Options                  []string
	Summary                  json.RawMessage
	ImageKey                 string      `json:"image_key"`
	FileKey                  string      `json:"file_key"`
	FileName                 string      `json:"file_name"`
	ChatID                   string      `json:"chat_id"`
	UserID                   string      `json:"user_id"`
	Start                    string      `json:"start_time"`
	End                      string      `json:"end_time"`
	Due                      string      `json:"due_time"`
	Rows                     [][]element `json:"content"`
	RowsV2                   [][]element `json:"content_v2"`
	Files                    []postedFile
}

// A postedFile was sent together with a post's text, or with other files.
type postedFile struct {
	Key    string `json:"file_key"`
	Name   string `json:"file_name"`
	Folder bool   `json:"is_folder"`
}

// An element is a piece of a rich-text post.
type element struct {
	Tag, Text, Href, Language string
	UserID                    string `json:"user_id"`
	UserName                  string `json:"user_name"`
	ImageKey                  string `json:"image_key"`
	FileKey                   string `json:"file_key"`
	FileName                  string `json:"file_name"`
	Style                     []string
	Emoji                     string `json:"emoji_type"`
}

var placeholder = regexp.MustCompile(`@_user_\d+|@_all`)

// decode turns a message of any type into text and attachments.
func (p *Platform) decode(id, kind, raw string, mentions []mention) (string, []agent.Attachment) {
	d := decoder{id: id, mentions: mentions}
	d.decode(kind, []byte(raw))
	said := strings.TrimSpace(d.out.String())
	leading := placeholder.FindStringIndex(said)
	named := placeholder.ReplaceAllStringFunc(said, func(key string) string {
		if i := slices.IndexFunc(mentions, func(m mention) bool { return m.Key == key }); i >= 0 {
			return "@" + mentions[i].Name
		}
		return strings.Replace(key, mentionAll, "@all", 1)
	})
	// Without the bot's name at the start, "@bot /new" is a command.
	for _, m := range mentions {
		if leading != nil && leading[0] == 0 && m.Key == said[:leading[1]] && m.openID() == p.botID.Load() {
			named = cmp.Or(strings.TrimSpace(strings.TrimPrefix(named, "@"+m.Name)), named)
		}
	}
	return named, d.attachments
}

type decoder struct {
	id          string
	mentions    []mention
	out         strings.Builder
	attachments []agent.Attachment
}

func (d *decoder) attach(resource, key, kind, name string) {
	d.attachments = append(d.attachments, agent.Attachment{Kind: kind, Name: name, Ref: resource + "/" + d.id + "/" + key})
}

func (d *decoder) unsupported(name string) {
	d.attachments = append(d.attachments, agent.Attachment{Kind: agent.Unsupported, Name: name})
}

func (d *decoder) decode(kind string, raw []byte) {
	var c content
	_ = json.Unmarshal(raw, &c) // fields that do not fit stay empty
	switch kind {
	case "text":
		d.out.WriteString(c.Text)
	case "post":
		d.post(raw)
	case "image":
		d.attach("image", c.ImageKey, "", "image")
	case "file", "media":
		d.attach("file", c.FileKey, "", cmp.Or(c.FileName, "file"))
	case "audio":
		d.attach("file", c.FileKey, agent.Voice, "voice.ogg")
	case "interactive":
		if said := cardText(raw); said != "" {
			d.out.WriteString("[card]\n" + said)
		}
		kind = "card" // as people call it
	case "location":
		fmt.Fprintf(&d.out, "[location: %s, %s] %s", c.Latitude, c.Longitude, c.Name)
	case "sticker", "hongbao", "share_chat", "share_user", "vote", "video_chat":
		fmt.Fprintf(&d.out, "[%s] %s%s %s", kind, c.Text+c.Topic, c.ChatID+c.UserID, strings.Join(c.Options, "; "))
	case "todo":
		fmt.Fprintf(&d.out, "[task%s] ", when(" due ", c.Due))
		d.post(c.Summary)
	case "calendar", "general_calendar", "share_calendar_event":
		_ = json.Unmarshal(c.Summary, &c.Title) // else it has none
		fmt.Fprintf(&d.out, "[event%s%s] %s", when(" from ", c.Start), when(" to ", c.End), c.Title)
	}
	if strings.TrimSpace(d.out.String()) == "" && len(d.attachments) == 0 {
		d.unsupported(cmp.Or(c.FileName, kind))
	}
}

func when(label, millis string) string {
	if n, err := strconv.ParseInt(millis, 10, 64); err == nil && n > 0 {
		return label + time.UnixMilli(n).UTC().Format(time.RFC3339)
	}
	return ""
}

func (d *decoder) post(raw []byte) {
	var c content
	_ = json.Unmarshal(raw, &c) // fields that do not fit stay empty
	if c.Rows == nil && c.RowsV2 == nil {
		c = inLocale(raw, c)
	}
	if c.Title != "" {
		d.out.WriteString(c.Title + "\n")
	}
	if len(c.RowsV2) > 0 {
		c.Rows = c.RowsV2
	}
	for _, row := range c.Rows {
		for _, e := range row {
			switch e.Tag {
			case "a":
				fmt.Fprintf(&d.out, "[%s](%s)", e.Text, e.Href)
			case "at":
				d.out.WriteString(d.at(e.UserID, e.UserName))
			case "md":
				d.markdown(e.Text)
			case "img":
				d.attach("image", e.ImageKey, "", "image")
			case "media":
				d.attach("file", e.FileKey, "", cmp.Or(e.FileName, "video.mp4"))
			case "file":
				d.attach("file", e.FileKey, "", cmp.Or(e.FileName, "file"))
			case "code_block":
				d.out.WriteString(text.Fence(strings.ToLower(e.Language), e.Text))
			case "emotion":
				d.out.WriteString("[" + e.Emoji + "]")
			case "hr":
				d.out.WriteString("---")
			default:
				d.styled(e)
			}
		}
		d.out.WriteString("\n")
	}
	for _, f := range c.Files {
		if f.Folder {
			d.unsupported(cmp.Or(f.Name, "folder"))
		} else {
			d.attach("file", f.Key, "", cmp.Or(f.Name, "file"))
		}
	}
}

// inLocale returns a post that is wrapped in the name of a locale, with the files that stand beside it.
func inLocale(raw []byte, outer content) content {
	var locales map[string]content
	_ = json.Unmarshal(raw, &locales) // the other keys have no rows
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(locales))) {
		if c := locales[name]; c.Rows != nil || c.RowsV2 != nil || c.Files != nil {
			c.Files = append(c.Files, outer.Files...)
			return c
		}
	}
	return outer
}

// styled writes text, with the one style that changes its meaning. An element
// of an unknown kind that has no text is reported.
func (d *decoder) styled(e element) {
	switch {
	case e.Text == "" && e.Tag != "text":
		d.unsupported(cmp.Or(e.FileName, e.Tag))
	case e.Text != "" && slices.Contains(e.Style, "lineThrough"):
		d.out.WriteString("~~" + e.Text + "~~")
	default:
		d.out.WriteString(e.Text)
	}
}

var inMarkdown = regexp.MustCompile("(?s:```.*?```)|" + `<at\s+user_id\s*=\s*"([^"]*)">([^<]*)</at>|!\[[^\[\]]*\]\((img_[\w-]+)\)`)

// markdown takes the mentions and images out of a post's Markdown, except in its code.
func (d *decoder) markdown(source string) {
	d.out.WriteString(inMarkdown.ReplaceAllStringFunc(source, func(match string) string {
		switch m := inMarkdown.FindStringSubmatch(match); {
		case m[3] != "":
			d.attach("image", m[3], "", "image")
			return ""
		case m[1] != "":
			return d.at(m[1], m[2])
		}
		return match
	}))
}

// at writes a post's mention as a text message would.
func (d *decoder) at(id, name string) string {
	if i := slices.IndexFunc(d.mentions, func(m mention) bool { return m.openID() == id }); i >= 0 {
		return d.mentions[i].Key
	}
	if placeholder.MatchString(id) {
		return id
	}
	return "@" + cmp.Or(name, id)
}
