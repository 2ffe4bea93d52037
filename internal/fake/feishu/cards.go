package feishutest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
)

const maxCardBytes = 30_000

// A Button is one of a card's.
type Button struct {
	Text, URL string
	Value     json.RawMessage
}

type cardEntity struct {
	json     string
	sequence int
	opened   time.Time
	message  *Message
}

// AgeCards makes every streaming card that much older.
func (s *Server) AgeCards(d time.Duration) {
	s.locked(func() {
		for _, c := range s.cards {
			c.opened = c.opened.Add(-d)
		}
	})
}

type cardElement struct {
	Tag, Content, Type string
	ID                 string `json:"element_id"`
	Text               *cardElement
	Behaviors          []struct {
		Type  string
		Value json.RawMessage
		URL   string `json:"default_url"`
	}
}

func badCard(problem string) *Fault {
	return refuse(230099, "Failed to create card content, ext="+problem)
}

// showCard checks a card of schema 2.0, in which unknown properties are errors.
func (m *Message) showCard(raw string) *Fault {
	var card struct {
		Schema string
		Config struct {
			Streaming bool `json:"streaming_mode"`
			Summary   struct{ Content string }
		}
		Body struct{ Elements []cardElement }
	}
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&card); err != nil || card.Schema != "2.0" || len(card.Body.Elements) > 200 {
		return badCard("ErrCode: 200621; ErrMsg: parse card json err")
	}
	var markdown []string
	var buttons []Button
	for _, e := range card.Body.Elements {
		switch {
		case e.Tag == "markdown" && len(e.ID) <= 20:
			markdown = append(markdown, e.Content)
		case e.Tag == "button" && e.Text != nil && len(e.Behaviors) == 1:
			buttons = append(buttons, Button{e.Text.Content, e.Behaviors[0].URL, e.Behaviors[0].Value})
		default:
			return badCard("ErrCode: 200621; ErrMsg: bad element " + e.Tag)
		}
	}
	if _, fault := ReadMarkdown(strings.Join(markdown, "\n\n")); fault != nil {
		return fault
	}
	m.card = raw
	m.Text, m.Buttons, m.Streaming = strings.Join(markdown, "\n\n"), buttons, card.Config.Streaming
	return nil
}

var (
	renderer = goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough))
	anyTag   = regexp.MustCompile(`<[^>]*>`)
)

// ReadMarkdown returns a card's Markdown as HTML without its tags, or Feishu's
// reason to refuse it. HTML in it is refused too: Feishu would act on it.
func ReadMarkdown(markdown string) (shown string, fault *Fault) {
	source, tables := []byte(markdown), 0
	root := renderer.Parser().Parse(text.NewReader(source))
	_ = ast.Walk(root, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		switch kind := n.Kind(); {
		case !entering:
		case kind == east.KindTable:
			tables++
			if tables > 3 {
				fault = badCard("ErrCode: 11310; ErrMsg: card table number over limit")
			}
		case kind == ast.KindImage:
			fault = badCard("ErrCode: 200570; ErrMsg: card contains invalid image keys")
		case kind == ast.KindRawHTML, kind == ast.KindHTMLBlock:
			fault = badCard("the text holds a tag")
		}
		return ast.WalkContinue, nil
	})
	var page strings.Builder
	_ = renderer.Renderer().Render(&page, source, root)
	return anyTag.ReplaceAllString(page.String(), ""), fault
}

// cardStub stands for a 2.0 card in events, and wherever its JSON is not asked for.
const cardStub = `{"title":null,"elements":[[{"tag":"img","image_key":"img_v3_stub"},{"tag":"text","text":"请升级至最新版本客户端，以查看内容"},{"tag":"text","text":""}]]}`

// contentAs returns the content in the form that card_msg_content_type names.
func (m *Message) contentAs(form string) string {
	switch {
	case m.Type != "interactive":
		return m.Content
	case form == "user_card_content":
		return m.card
	case form == "raw_card_content" && m.tree != "":
		return toJSON(Fields{"json_card": m.tree, "card_schema": 2})
	}
	return cardStub
}

type cardData struct{ Type, Data string }

func (s *Server) routeCards() {
	tooBig := refuse(200860, "Card content exceeds limit")
	s.asApp("POST cardkit/v1/cards", func(r *request) (any, *Fault) {
		body, fault := decode[cardData](r)
		fault = cmp.Or(fault, new(Message).showCard(body.Data))
		if len(r.body) > maxCardBytes {
			fault = tooBig
		}
		id := s.newID("7")
		s.cards[id] = &cardEntity{json: body.Data, opened: time.Now()}
		return Fields{"card_id": id}, fault
	})
	update := func(r *request) (any, *Fault) {
		body, fault := decode[struct {
			Content  string
			Card     cardData
			Settings string
			Sequence int32
		}](r)
		card := s.cards[r.PathValue("id")]
		switch {
		case fault != nil:
			return nil, fault
		case card == nil || card.message == nil:
			return nil, refuse(200740, "The card entity does not exist")
		case len(r.body) > maxCardBytes:
			return nil, tooBig
		case int(body.Sequence) <= card.sequence:
			return nil, refuse(300317, "sequence number compare failed")
		}
		card.sequence = int(body.Sequence)
		switch element := r.PathValue("element"); {
		case r.Method == http.MethodPatch:
			return Fields{}, card.message.applySettings(body.Settings)
		case element == "": // only the settings call is documented to end streaming
			streaming := card.message.Streaming
			fault = card.message.showCard(body.Card.Data)
			card.message.Streaming = streaming
			return Fields{}, fault
		case !card.message.Streaming || time.Since(card.opened) > 10*time.Minute:
			return nil, refuse(300309, "streaming mode is closed")
		case !strings.Contains(card.json, `"element_id":"`+element+`"`):
			return nil, refuse(300313, "element not found")
		}
		_, fault = ReadMarkdown(body.Content)
		if fault == nil {
			card.message.streamText(body.Content)
		}
		return Fields{}, fault
	}
	s.asApp("PUT cardkit/v1/cards/{id}", update)
	s.asApp("PUT cardkit/v1/cards/{id}/elements/{element}/content", update)
	s.asApp("PATCH cardkit/v1/cards/{id}/settings", update)
}

// streamText replaces the text of a card's first element.
func (m *Message) streamText(text string) {
	var card Fields
	_ = json.Unmarshal([]byte(m.card), &card) // showCard has checked it
	card["body"].(Fields)["elements"].([]any)[0].(Fields)["content"] = text
	m.card, m.Text = toJSON(card), text
}

func (m *Message) applySettings(raw string) *Fault {
	type settings struct {
		Config struct {
			Streaming *bool `json:"streaming_mode"`
			Summary   struct{ Content string }
		}
	}
	var given settings
	if fits([]byte(raw), given) != nil || json.Unmarshal([]byte(raw), &given) != nil {
		return refuse(300307, "The card DSL is invalid")
	}
	if given.Config.Streaming != nil {
		m.Streaming = *given.Config.Streaming
	}
	return nil
}
