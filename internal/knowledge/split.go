package knowledge

import (
	"path"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

const passageBytes, headingBytes = 1200, 200

var (
	hashHeading = text.Pattern(`^ {0,3}(#{1,6})[ \t]+(.*?)(?:\s+#+)?$`)
	underline   = text.Pattern(`^(?:={3,}|-{3,})$`)
	quotedCell  = text.Pattern(`"[^"]*"`)
	sentenceEnd = text.Pattern(`[.!?;] |[。！？；]`)
)

// A splitter cuts a document into passages, none of which crosses a heading.
type splitter struct {
	passages []store.Passage
	headings [6]string
	// bare is the level of the last heading, while nothing stands under it.
	bare int
	body strings.Builder
	// header is the first row of the table being read, which each of its passages repeats.
	header string
}

func split(name, document string) []store.Passage {
	var s splitter
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(document), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " \t")
	}
	isTable := slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(path.Ext(name)))
	firstRow := 0
	if isTable {
		firstRow = headerRow(lines)
	}
	fenced := false
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "```") || strings.HasPrefix(start, "~~~") {
			fenced = !fenced
		}
		startsParagraph := line != "" && (i == 0 || lines[i-1] == "")
		switch title := hashHeading().FindStringSubmatch(line); {
		case fenced || isTable:
			s.add(line, isTable && i >= firstRow)
		case title != nil:
			s.startSection(len(title[1]), title[2])
		case startsParagraph && i+1 < len(lines) && underline().MatchString(lines[i+1]):
			i++
			s.startSection(1+strings.IndexByte("=-", lines[i][0]), line)
		default:
			s.add(line, strings.HasPrefix(line, "|"))
		}
	}
	s.startSection(1, "")
	return s.passages
}

// headerRow finds a sheet's column names: the first line with three filled cells, or over half
// as many as the fullest. A title, a comment or Excel's "sep=" may stand above it.
func headerRow(lines []string) int {
	const searched = 20
	var filled []int
	for _, line := range lines[:min(len(lines), searched)] {
		unquoted := quotedCell().ReplaceAllString(strings.ReplaceAll(line, `""`, ""), "cell")
		cells := strings.FieldsFunc(unquoted, func(r rune) bool { return strings.ContainsRune(",;\t", r) })
		filled = append(filled, len(cells))
	}
	most := slices.Max(filled)
	return slices.IndexFunc(filled, func(n int) bool { return n > min(most/2, 2) })
}

func (s *splitter) startSection(level int, title string) {
	heading := text.Line(title, headingBytes)
	if s.bare >= level || s.bare > 0 && heading == "" { // no passage would carry that heading
		s.add(s.headings[s.bare-1], false)
	}
	s.header = ""
	s.flush()
	clear(s.headings[level-1:])
	s.headings[level-1] = heading
	s.bare = level
	if len(title) > headingBytes { // such as a paragraph above a rule
		s.add(title, false)
	}
}

func (s *splitter) add(line string, isRow bool) {
	if !isRow {
		s.header = ""
	}
	endsParagraph := line == "" && s.body.Len() > passageBytes*2/3
	if endsParagraph || s.body.Len()+len(line) > passageBytes {
		s.flush()
		if s.header != "" {
			s.body.WriteString(s.header + "\n")
		}
	}
	if isRow && s.header == "" {
		s.header = text.Clip(line, passageBytes/3)
	}
	if strings.TrimSpace(line) != "" {
		s.bare = 0
	}
	for len(line) > passageBytes {
		piece := firstSentences(text.Head(line, passageBytes))
		s.body.WriteString(piece)
		s.flush()
		line = line[len(piece):]
	}
	s.body.WriteString(line + "\n")
}

// firstSentences shortens a piece to its last full sentence, or else word, if that keeps half of it.
func firstSentences(piece string) string {
	if ends := sentenceEnd().FindAllStringIndex(piece, -1); len(ends) > 0 && ends[len(ends)-1][1] > len(piece)/2 {
		return piece[:ends[len(ends)-1][1]]
	}
	if space := strings.LastIndexByte(piece, ' '); space > len(piece)/2 {
		return piece[:space+1]
	}
	return piece
}

func (s *splitter) flush() {
	if body := strings.TrimSpace(s.body.String()); body != "" {
		headings := slices.DeleteFunc(slices.Clone(s.headings[:]), func(h string) bool { return h == "" })
		s.passages = append(s.passages, store.Passage{Heading: strings.Join(headings, " > "), Text: body})
	}
	s.body.Reset()
}
