package slack

import (
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
)

const (
	// maxPart leaves room, within a markdown block's 12,000 characters, for a remark to be added.
	maxPart = 11_500
	// maxTextBytes is within the 4,000 that chat.update takes as text.
	maxTextBytes = 3900
	maxLabel     = 70
	maxButtons   = 25 // in one block

	// joiner is invisible, and makes a mention mere text.
	joiner = "\u2060"
	// verbatim stands for the & of code's own character references, to keep them apart
	// from the renderer's. It is one character, since a part may end anywhere.
	verbatim = "\x00"
)

var (
	bareMention  = text.Pattern(`(^|[^\pL\pN/])@([\pL\pN])`)
	codedMention = text.Pattern(`(?i)(<|&lt;)(@|!(?:channel|here|everyone|group|subteam))`)
	characterRef = text.Pattern(`&#\d+;`)
)

// Split implements [connectors.Platform].
func (*Platform) Split(source string) (parts []connectors.Part) {
	doc := markdown.Parse(source)
	for i := range doc {
		defuse(doc[i].Spans, doc[i].Kind == markdown.Preformatted)
		for _, row := range doc[i].Rows {
			for _, cell := range row {
				defuse(cell, false)
			}
		}
	}
	fits := func(d markdown.Doc) bool {
		return d.Tables() <= 1 && text.UTF16Length(rich(d)) <= maxPart && text.UTF16Length(plain(d)) <= maxPart
	}
	for _, d := range doc.Split(fits) {
		part := connectors.Part{Plain: plain(d)}
		if d.Formatted() || strings.Contains(part.Plain, "://") {
			part.Rich = rich(d)
		}
		parts = append(parts, part)
	}
	return parts
}

// defuse changes spans so that they can notify nobody.
func defuse(spans []markdown.Span, inCodeBlock bool) {
	for i := range spans {
		s := &spans[i]
		if !strings.Contains(s.Link, "://") && !strings.HasPrefix(s.Link, "mailto:") { // Slack writes a mention as it does a link
			s.Link = ""
		}
		switch {
		case inCodeBlock || s.Style&markdown.Code != 0:
			s.Text = strings.ReplaceAll(s.Text, "&#", verbatim+"#")
		case s.Text != s.Link:
			s.Text = bareMention().ReplaceAllString(s.Text, "$1@"+joiner+"$2")
		}
	}
}

// finish breaks Slack's own form of a mention wherever it is left, escaped or in code.
func finish(rendered string) string {
	return codedMention().ReplaceAllString(strings.ReplaceAll(rendered, verbatim, "&"), "${1}"+joiner+"$2")
}

func plain(d markdown.Doc) string { return finish(d.Plain()) }

// rich renders Markdown with the escapes that Slack documents, in place of numeric references.
func rich(d markdown.Doc) string {
	return finish(characterRef().ReplaceAllStringFunc(d.Markdown(), func(ref string) string {
		code, _ := strconv.ParseInt(ref[2:len(ref)-1], 10, 32) // the renderer wrote it
		if mark := string(rune(code)); mark != "<" && mark != ">" {
			return `\` + mark
		}
		return escape(string(rune(code)))
	}))
}

func escape(s string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(s)
}

// summary is as much of a text as any call's text field takes.
func summary(s string) string { return text.Head(escape(s), maxTextBytes) }

// content words a post. Beside blocks, the text is what a notification shows.
func content(post connectors.Post, isEdit bool) slack.MsgOption {
	var blocks []slack.Block
	switch {
	case post.Rich != "":
		blocks = append(blocks, slack.NewMarkdownBlock("", post.Rich))
	case isEdit || len(post.Buttons) > 0 || len(escape(post.Plain)) > maxTextBytes: // an edit's text cannot have its markup turned off
		blocks = append(blocks, slack.NewRichTextBlock("", slack.NewRichTextSection(slack.NewRichTextSectionTextElement(post.Plain, nil))))
	default:
		return slack.MsgOptionText(escape(post.Plain), false)
	}
	var row *slack.ActionBlock
	for i, b := range post.Buttons {
		if i%maxButtons == 0 {
			row = slack.NewActionBlock("")
			blocks = append(blocks, row)
		}
		label := slack.NewTextBlockObject(slack.PlainTextType, text.Line(b.Label, maxLabel), false, false)
		button := slack.NewButtonBlockElement("button"+strconv.Itoa(i), b.Command, label).WithURL(b.URL)
		row.Elements.ElementSet = append(row.Elements.ElementSet, button)
	}
	return slack.MsgOptionCompose(slack.MsgOptionText(summary(post.Plain), false), slack.MsgOptionBlocks(blocks...))
}
