package document

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// A numberFormat is what a cell's format says that its number means. How it
// looks is dropped: 03/04/26 is ambiguous, and rounded figures do not add up.
type numberFormat struct {
	date, clock, elapsed, percent bool
	// digits is the width of a code with leading zeros, such as a postcode.
	digits   int
	currency string
	// before and after are words around the figure, such as its unit.
	before, after string
}

// A cellStyle is the part of a cell's look that has a meaning.
type cellStyle struct {
	numberFormat
	struck bool
}

// builtInFormat returns a code that means the same as a format which files name only by number.
func builtInFormat(id int) string {
	switch {
	case id == 9, id == 10:
		return "0%"
	case id >= 18 && id <= 21, id >= 32 && id <= 35, id == 45, id == 47:
		return "h:mm"
	case id == 22:
		return "yyyy-mm-dd h:mm"
	case id == 46:
		return "[h]:mm"
	case id >= 14 && id <= 17, id >= 27 && id <= 36, id >= 50 && id <= 58:
		return "yyyy-mm-dd"
	}
	return ""
}

// readStyles returns the cell styles, by their number.
func readStyles(a *archive, part string) (all []cellStyle, err error) {
	styles, err := a.tree(part, "styleSheet")
	custom := map[int]numberFormat{}
	for n := range styles.child("numFmts").all("numFmt") {
		custom[n.number("numFmtId")] = parseFormat(n.attr("formatCode"))
	}
	struckFonts := map[int]bool{}
	for font := range styles.child("fonts").all("font") {
		struckFonts[len(struckFonts)] = isOn(font.child("strike"))
	}
	for style := range styles.child("cellXfs").all("xf") {
		format, ok := custom[style.number("numFmtId")]
		if !ok {
			format = parseFormat(builtInFormat(style.number("numFmtId")))
		}
		all = append(all, cellStyle{format, struckFonts[style.number("fontId")]})
	}
	return all, err
}

var (
	// formatLiteral is the part of a format code that is shown as it is, or sets a colour or a locale.
	formatLiteral = text.Pattern(`"[^"]*"|[\\_*].|\[[^\]]*\]|general|e[+-]|am/pm`)
	elapsedUnit   = text.Pattern(`\[(?:h+|m+|s+)\]`)
	// currencyMark matches [$USD-409] and signs, but not the bare locale [$-409].
	currencyMark = text.Pattern(`\[\$([^\]-]*)[^\]]*\]|_.|(\p{Sc})`)
	// labelled is a plain figure among words. A format that scales it, such as 0,"K", does not match.
	labelled   = text.Pattern(`^((?:"[^"]*"|\\.| )*)[#0,.]*[#0]((?:"[^"]*"|\\.| )*)(?:_.)?(?:;|$)`)
	labelMarks = strings.NewReplacer(`"`, "", `\`, "")
)

func parseFormat(code string) numberFormat {
	code = text.Head(code, 255)
	lower := strings.ToLower(code)
	bare, _, _ := strings.Cut(formatLiteral().ReplaceAllString(lower, ""), ";")
	f := numberFormat{
		elapsed: elapsedUnit().MatchString(lower),
		clock:   strings.ContainsAny(bare, "hs"),
		percent: strings.Contains(bare, "%"),
	}
	f.date = strings.ContainsAny(bare, "yd") || strings.Contains(bare, "m") && !f.clock
	if strings.Trim(bare, "0") == "" {
		f.digits = len(bare)
	}
	for _, mark := range currencyMark().FindAllStringSubmatch(code, -1) {
		f.currency = cmp.Or(f.currency, mark[1], mark[2])
	}
	if label := labelled().FindStringSubmatch(code); label != nil && f.currency == "" {
		f.before, f.after = labelMarks.Replace(label[1]), labelMarks.Replace(label[2])
	}
	return f
}

const (
	secondsPerDay = 24 * 60 * 60
	// lastDay is the serial number after 9999-12-31.
	lastDay = 2958466
)

// show writes a stored number: dates as in ISO 8601, and other figures unrounded.
func (f numberFormat) show(stored string, from1904 bool) string {
	n, err := strconv.ParseFloat(stored, 64)
	isTime := math.Abs(n) < lastDay
	switch {
	case err != nil:
		return stored
	case f.elapsed && isTime:
		return elapsed(n)
	case (f.date || f.clock) && isTime && n >= 0:
		return f.moment(n, from1904)
	case f.percent:
		return figure(n*100) + "%"
	}
	shown := stored
	if strings.ContainsAny(stored, ".eE") { // whole numbers keep all their digits
		shown = figure(n)
	}
	if n >= 0 && !strings.Contains(shown, ".") {
		shown = strings.Repeat("0", max(0, f.digits-len(shown))) + shown
	}
	return strings.TrimSpace(f.before + shown + f.after + " " + f.currency)
}

// figure writes the 15 digits that Excel keeps, and so drops the noise of binary fractions.
func figure(n float64) string {
	short := strconv.FormatFloat(n, 'g', 15, 64)
	if size := math.Abs(n); size < 1e-9 || size >= 1e21 {
		return short
	}
	n, _ = strconv.ParseFloat(short, 64)
	return strconv.FormatFloat(n, 'f', -1, 64)
}

func elapsed(days float64) string {
	if days < 0 {
		return "-" + elapsed(-days)
	}
	seconds := int64(math.Round(days * secondsPerDay))
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

func (f numberFormat) moment(days float64, from1904 bool) string {
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if from1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	} else if days < 61 { // Excel counts a 29 February 1900
		epoch = epoch.AddDate(0, 0, 1)
	}
	seconds := int64(math.Round(days * secondsPerDay))
	at := time.Unix(epoch.Unix()+seconds, 0).UTC()
	switch {
	case !f.date && days < 1:
		return at.Format(time.TimeOnly)
	case !f.date && days < 366: // a sum of times
		return elapsed(days)
	case !f.clock && seconds%secondsPerDay == 0:
		return at.Format(time.DateOnly)
	}
	return at.Format(time.DateTime)
}
