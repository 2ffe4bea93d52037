package memory

import (
	"errors"
	"regexp"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

var (
	heading = regexp.MustCompile(`^#{1,6}\s+(.*?)(?:\s+#+)?$`)
	item    = regexp.MustCompile(`^(?:(?:[-*+•]|\d+[.)])(?:\s+|$)|\d+、\s*)`)
	// aside is front matter or a comment, as templates have.
	aside = regexp.MustCompile(`(?s)\A\s*--- *\n[\w-]+:.*?\n--- *\n|<!--.*?-->`)
	rule  = regexp.MustCompile(`^(?:[-*_=]\s*){3,}$`)
)

// Split cuts a Markdown file into notes: one for each paragraph or top-level
// list item, led by the heading that it stands under.
func Split(file []byte) (notes []string, err error) {
	content, _, isText := text.FromBytes(file)
	if !isText {
		return nil, errors.New("the file is not text in a known encoding; save it as UTF-8")
	}
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(content)
	var lead string
	var lines []string
	flush := func() {
		for rest := strings.TrimSpace(strings.Join(lines, "\n")); rest != ""; {
			piece := text.Head(rest, maxNoteBytes-len(lead))
			notes = append(notes, lead+piece)
			rest = strings.TrimSpace(rest[len(piece):])
		}
		lines = nil
	}
	fenced := false
	for line := range strings.Lines(aside.ReplaceAllString(content, "")) {
		line = strings.TrimRight(line, " \t\n")
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			fenced = !fenced
		}
		switch title := heading.FindStringSubmatch(line); {
		case fenced:
		case title != nil:
			flush()
			if strings.HasPrefix(line, "##") { // the file's own title says nothing about a note
				lead = text.Line(title[1], 100) + ": "
			} else {
				lead = ""
			}
			continue
		case line == "" || rule.MatchString(line):
			flush()
			continue
		case item.MatchString(line):
			flush()
			line = item.ReplaceAllString(line, "")
		}
		lines = append(lines, line)
	}
	flush()
	return notes, nil
}
