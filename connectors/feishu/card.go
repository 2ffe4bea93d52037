package feishu

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
)

const (
	// maxCardBytes is the text's size in the request, well below Feishu's 30 KB.
	maxCardBytes  = 24_000
	maxCardTables = 3
	// streamingLasts is a little under the ten minutes after which Feishu ends it.
	streamingLasts = 9*time.Minute + 30*time.Second
	answerElement  = "answer"

	codeStreamingEnded = 300309
)

// tag matches what Feishu would act on in a text message, and an @ tag anywhere.
var (
	tag   = regexp.MustCompile(`(?i)<(/?(?:at|a|b|i|u|s)[\s>])`)
	atTag = regexp.MustCompile(`(?i)<(at\s)`)
)

// defuse keeps a text from mentioning anyone, with a character that cannot be seen.
func defuse(tags *regexp.Regexp, s string) string {
	return strings.ReplaceAll(tags.ReplaceAllString(s, "<\u200b$1"), mentionAll, "@\u200b_all")
}

// Split implements [connectors.Platform]. Text with no formatting goes as an
// ordinary message, and the rest as cards.
func (*Platform) Split(source string) (parts []connectors.Part) {
	// Content is JSON inside a JSON string, so it is escaped twice.
	size := func(s string) int { return len(text.JSON(text.JSON(s))) }
	rich := func(d markdown.Doc) string { return defuse(atTag, d.Markdown()) }
	fits := func(d markdown.Doc) bool {
		return d.Tables() <= maxCardTables && size(d.Plain()) <= 4*maxCardBytes && size(rich(d)) <= maxCardBytes
	}
	for _, d := range markdown.Parse(source).Split(fits) {
		part := connectors.Part{Plain: d.Plain()}
		if d.Formatted() {
			part.Rich = rich(d)
		}
		parts = append(parts, part)
	}
	return parts
}

type card struct {
	Schema string `json:"schema"`
	Config struct {
		Streaming bool `json:"streaming_mode"`
		Summary   struct {
			Content string `json:"content"`
		} `json:"summary"`
	} `json:"config"`
	Body struct {
		Elements []cardElement `json:"elements"`
	} `json:"body"`
}

type cardElement struct {
	Tag       string       `json:"tag"`
	ID        string       `json:"element_id,omitempty"`
	Content   string       `json:"content,omitempty"`
	Text      *cardElement `json:"text,omitempty"`
	Type      string       `json:"type,omitempty"`
	Behaviors []behavior   `json:"behaviors,omitempty"`
}

type behavior struct {
	Type  string       `json:"type"`
	Value *buttonValue `json:"value,omitempty"`
	URL   string       `json:"default_url,omitempty"`
}

func cardMarkdown(part connectors.Part) string {
	if part.Rich != "" {
		return part.Rich
	}
	return markdown.Doc{{Spans: []markdown.Span{{Text: part.Plain}}}}.Markdown()
}

func newCard(p connectors.Post, streaming bool) card {
	c := card{Schema: "2.0"}
	c.Config.Streaming = streaming
	c.Config.Summary.Content = defuse(tag, text.Line(p.Plain, 60))
	c.Body.Elements = []cardElement{{Tag: "markdown", ID: answerElement, Content: cardMarkdown(p.Part)}}
	for i, b := range p.Buttons {
		button := cardElement{Tag: "button", Type: "default", Text: &cardElement{Tag: "plain_text", Content: b.Label},
			Behaviors: []behavior{{Type: "callback", Value: &buttonValue{Command: b.Command, Topic: p.Topic, Group: p.Group}}}}
		if b.URL != "" {
			button.Behaviors = []behavior{{Type: "open_url", URL: b.URL}}
		}
		if i == 0 {
			button.Type = "primary"
		}
		c.Body.Elements = append(c.Body.Elements, button)
	}
	return c
}

// A streamingCard is a preview. It is stored with the turn, so it outlasts a restart.
type streamingCard struct {
	Card    string `json:"card"`
	Message string `json:"message"`
	Opened  int64  `json:"opened"`
}

func (s streamingCard) age() time.Duration { return time.Since(time.UnixMilli(s.Opened)) }

// nextSequence rises with the card's age, so it is also above any that an earlier run used.
func (p *Platform) nextSequence(s streamingCard) int {
	last, _ := p.sequences.Get(s.Card)
	next := max(last+1, int(s.age().Milliseconds()))
	p.sequences.Add(s.Card, next)
	return next
}

type cardData struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

type cardUpdate struct {
	Content  string    `json:"content,omitempty"`
	Card     *cardData `json:"card,omitempty"`
	Settings string    `json:"settings,omitempty"`
	Sequence int       `json:"sequence"`
}

func (p *Platform) updateCard(ctx context.Context, s streamingCard, method, path string, update cardUpdate) error {
	update.Sequence = p.nextSequence(s)
	_, err := p.api.Do(ctx, feishuapi.Request{Method: method, Path: "cardkit/v1/cards/" + feishuapi.ID(s.Card) + path, Body: update})
	return classify(err)
}

// Preview implements [connectors.Platform] with a CardKit streaming card.
func (p *Platform) Preview(ctx context.Context, post connectors.Post) (string, error) {
	var s streamingCard
	if json.Unmarshal([]byte(post.Preview), &s) == nil {
		if s.age() > streamingLasts {
			return post.Preview, nil
		}
		s, err := p.showCard(ctx, s, post)
		if err != nil {
			return post.Preview, err
		}
		return text.JSON(s), p.streamText(ctx, s, post)
	}
	s.Opened = time.Now().UnixMilli()
	created, err := feishuapi.Call[struct {
		ID string `json:"card_id"`
	}](ctx, p.api, feishuapi.Request{Method: http.MethodPost, Path: "cardkit/v1/cards", Body: cardData{"card_json", text.JSON(newCard(post, true))}})
	if err != nil {
		return "", classify(err)
	}
	s.Card = created.ID
	if post.Keep != nil {
		post.Keep(text.JSON(s))
	}
	s, err = p.showCard(ctx, s, post)
	return text.JSON(s), err
}

// showCard makes sure that a message shows the card. Its key is the card's, so
// after a crash in mid-send Feishu names the message that it made then.
func (p *Platform) showCard(ctx context.Context, s streamingCard, post connectors.Post) (_ streamingCard, err error) {
	if s.Message == "" {
		post.Key = s.Card
		s.Message, err = p.create(ctx, post, "interactive", `{"type":"card","data":{"card_id":`+text.JSON(s.Card)+`}}`)
	}
	return s, err
}

func (p *Platform) streamText(ctx context.Context, s streamingCard, post connectors.Post) error {
	return p.updateCard(ctx, s, http.MethodPut, "/elements/"+answerElement+"/content", cardUpdate{Content: cardMarkdown(post.Part)})
}

func (p *Platform) endStreaming(ctx context.Context, s streamingCard) error {
	return p.updateCard(ctx, s, http.MethodPatch, "/settings", cardUpdate{Settings: `{"config":{"streaming_mode":false}}`})
}

// finishCard turns the preview into the answer. The text goes first, so that half
// an answer never looks finished, and the whole card last, for its summary and buttons.
func (p *Platform) finishCard(ctx context.Context, s streamingCard, post connectors.Post) error {
	// An earlier try may have ended the streaming.
	if err := p.streamText(ctx, s, post); err != nil && feishuapi.Code(err) != codeStreamingEnded {
		return err
	}
	if err := p.endStreaming(ctx, s); err != nil {
		return err
	}
	return p.updateCard(ctx, s, http.MethodPut, "", cardUpdate{Card: &cardData{"card_json", text.JSON(newCard(post, false))}})
}
