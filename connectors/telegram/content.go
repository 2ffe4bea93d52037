package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/parley/parley/agent"
)

// A body is a message's words, from its text, caption or rich blocks.
type body struct {
	text  string
	marks []mark
	files []agent.Attachment // those among rich blocks
}

// A mark is an entity with the text that it covers.
type mark struct {
	entity
	covered string
}

func (m *message) body() body {
	if m.Rich != nil {
		return richBody(*m.Rich)
	}
	return plainBody(cmp.Or(m.Text, m.Caption), slices.Concat(m.Entities, m.CaptionEntities))
}

// plainBody pairs entities with their text. Their offsets count UTF-16 units.
func plainBody(text string, entities []entity) body {
	b := body{text: text}
	if len(entities) == 0 {
		return b
	}
	units := utf16.Encode([]rune(text))
	for _, e := range entities {
		if e.Offset >= 0 && e.Length > 0 && e.Length <= len(units)-e.Offset {
			b.marks = append(b.marks, mark{e, string(utf16.Decode(units[e.Offset : e.Offset+e.Length]))})
		}
	}
	return b
}

// describe adds to a message's words all else that a reader of the chat would get from it.
func (m *message) describe(b body) (string, []agent.Attachment) {
	lines := []string{b.text}
	for _, k := range b.marks {
		switch k.Type {
		case "text_link":
			lines = append(lines, "[link: "+k.covered+" → "+k.URL+"]")
		case "strikethrough":
			lines = append(lines, "[struck out: "+k.covered+"]")
		}
	}
	for _, button := range slices.Concat(m.Keyboard.Rows...) {
		if button.URL != "" {
			lines = append(lines, "[button: "+button.Text+" → "+button.URL+"]")
		}
	}
	if url := m.Preview.URL; !strings.Contains(strings.Join(lines, "\n"), url) {
		lines = append(lines, "[link: "+url+"]")
	}
	said := strings.TrimSpace(strings.Join(append(lines, m.inWords()), "\n"))
	files := slices.Concat(b.files, m.attachments())
	if m.Forward != nil && (said != "" || len(files) > 0) {
		said = "[forwarded from " + m.Forward.name() + "]\n" + said
	}
	return said, files
}

// inWords describes the media that are not files.
func (m media) inWords() string {
	var lines []string
	switch place := cmp.Or(m.Location, m.Venue.Location); {
	case m.Sticker != nil:
		return "[sticker " + m.Sticker.Emoji + "]"
	case place != nil:
		return strings.TrimSpace(fmt.Sprintf("[location: %v, %v] %s %s", place.Latitude, place.Longitude, m.Venue.Title, m.Venue.Address))
	case m.Contact != nil:
		return fmt.Sprintf("[contact: %s, %s]", m.Contact.name(), m.Contact.Phone)
	case m.Dice != nil:
		return fmt.Sprintf("[%s rolled %d]", m.Dice.Emoji, m.Dice.Value)
	case m.Poll != nil:
		lines = append(lines, strings.TrimSpace("[poll] "+m.Poll.Question+"\n"+m.Poll.Description))
		for _, option := range m.Poll.Options {
			lines = append(lines, "- "+option.Text)
		}
	case m.Checklist != nil:
		lines = append(lines, "[checklist] "+m.Checklist.Title)
		for _, task := range m.Checklist.Tasks {
			lines = append(lines, "- "+checkbox(task.Completed != 0)+task.Text)
		}
	}
	return strings.Join(lines, "\n")
}

func checkbox(checked bool) string {
	if checked {
		return "[x] "
	}
	return "[ ] "
}

func (m media) attachments() (all []agent.Attachment) {
	attach := func(f *file, kind, name string) {
		if f != nil {
			all = append(all, agent.Attachment{Kind: kind, Name: cmp.Or(f.Name, name), Size: f.Size, Ref: f.ID})
		}
	}
	sizes := m.Photo // of one picture, the largest last
	if len(sizes) == 0 && m.LivePhoto != nil {
		sizes = m.LivePhoto.Photo
	}
	if len(sizes) > 0 {
		attach(&sizes[len(sizes)-1], "", "photo.jpg")
	}
	attach(cmp.Or(m.Document, m.Animation), "", "document") // in a message an animation is both
	attach(cmp.Or(m.Voice, m.VoiceNote), agent.Voice, "voice.ogg")
	attach(m.Audio, agent.Voice, "audio.mp3")
	attach(cmp.Or(m.Video, m.VideoNote), "", "video.mp4")
	for name, held := range map[string]bool{
		"story": m.Story != nil, "game": m.Game != nil, "paid media": m.PaidMedia != nil, "invoice": m.Invoice != nil,
		"giveaway": m.Giveaway != nil || m.Winners != nil, "live photo": m.LivePhoto != nil && len(sizes) == 0,
	} {
		if held {
			all = append(all, unsupported(name))
		}
	}
	return all
}

func unsupported(name string) agent.Attachment {
	return agent.Attachment{Kind: agent.Unsupported, Name: name}
}
