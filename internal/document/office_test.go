package document

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

const namespaces = ` xmlns:w="w" xmlns:a="a" xmlns:r="r" xmlns:mc="mc"`

type parts map[string]string

func (p parts) zipped(t testing.TB) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(p)) {
		part, err := archive.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(part, p[name])
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// related lists relations, each as "id kind target".
func related(list ...string) string {
	var xml strings.Builder
	for _, entry := range list {
		f := strings.Fields(entry)
		mode := "Internal"
		if strings.Contains(f[2], "://") {
			mode = "External"
		}
		fmt.Fprintf(&xml, `<Relationship Id=%q Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/%s" Target=%q TargetMode=%q/>`, f[0], f[1], f[2], mode)
	}
	return "<Relationships>" + xml.String() + "</Relationships>"
}

func wantText(t *testing.T, s Source, want string) {
	t.Helper()
	got, err := Read(t.Context(), s)
	if err != nil || got.Body != want {
		t.Errorf("got (%v):\n%s\nwant:\n%s", err, got.Body, want)
	}
}

func wordFile(body string) parts {
	return parts{"word/document.xml": `<w:document` + namespaces + `><w:body>` + body + `</w:body></w:document>`}
}

func run(s string) string { return "<w:r><w:t>" + s + "</w:t></w:r>" }

func sampleWord() parts {
	item := func(level int, s string) string {
		return fmt.Sprintf(`<w:p><w:pPr><w:numPr><w:ilvl w:val="%d"/><w:numId w:val="1"/></w:numPr></w:pPr>%s</w:p>`, level, run(s))
	}
	cell := func(properties, s string) string {
		return "<w:tc><w:tcPr>" + properties + "</w:tcPr><w:p>" + s + "</w:p></w:tc>"
	}
	box := "<w:txbxContent><w:p>" + run("boxed") + "</w:p></w:txbxContent>"
	file := wordFile(`<w:p><w:pPr><w:pStyle w:val="berschrift2"/></w:pPr>` + run("Terms") + `</w:p>` +
		`<w:p>` + run("1") + run("0") + `<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>` +
		`<w:del><w:r><w:delText> gone</w:delText></w:r></w:del><w:ins>` + run(" new ") + `</w:ins>` +
		`<w:hyperlink r:id="l">` + run("here") + `</w:hyperlink><w:r><w:footnoteReference w:id="2"/></w:r></w:p>` +
		item(0, "Pay") + item(1, "soon") + item(0, "Ship") +
		`<w:tbl><w:tr>` + cell(`<w:gridSpan w:val="2"/>`, run("Tea")) + cell("", run("Price")) + `</w:tr>` +
		`<w:tr>` + cell(`<w:vMerge w:val="restart"/>`, run("green")+"<w:r><w:br/></w:r>"+run("loose")) + cell("", run("250")) + cell("", run("14")) + `</w:tr>` +
		`<w:tr>` + cell(`<w:vMerge/>`, "") + cell("", "") + cell("", run("a|b")) + `</w:tr></w:tbl>` +
		`<w:p><mc:AlternateContent><mc:Choice>` + box + `</mc:Choice><mc:Fallback>` + box + `</mc:Fallback></mc:AlternateContent><pic><cNvPr descr="a map"/></pic></w:p>`)
	file["word/_rels/document.xml.rels"] = related("s styles styles.xml", "n numbering numbering.xml", "f footnotes /word/footnotes.xml", "l hyperlink https://example.com/")
	file["word/styles.xml"] = `<w:styles><w:style w:styleId="berschrift2"><w:name w:val="heading 2"/><w:basedOn w:val="berschrift2"/></w:style></w:styles>`
	file["word/numbering.xml"] = `<w:numbering><w:abstractNum w:abstractNumId="0">` +
		`<w:lvl w:ilvl="0"><w:start w:val="3"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl>` +
		`<w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="lowerLetter"/><w:lvlText w:val="%1.%2)"/></w:lvl>` +
		`</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>`
	file["word/footnotes.xml"] = "\ufeff" + `<w:footnotes><w:footnote w:id="2"><w:p>` + run("Net.") + `</w:p></w:footnote></w:footnotes>`
	return file
}

func TestWord(t *testing.T) {
	wantText(t, Source{Data: sampleWord().zipped(t)}, `## Terms

10^(6) new [here](https://example.com/)[^footnote2]

3. Pay
  3.a) soon
4. Ship

| Tea |  | Price |
|---|---|---|
| green<br>loose | 250 | 14 |
| green<br>loose |  | a\|b |

boxed
[picture, not shown: a map]

[^footnote2]: Net.`)
}

func workbookFile(rows string) parts {
	return parts{
		"xl/workbook.xml":            `<workbook` + namespaces + `><sheets><sheet name="Orders" r:id="b"/><sheet name="汇总" state="hidden" r:id="a"/></sheets></workbook>`,
		"xl/_rels/workbook.xml.rels": related("a worksheet sheet1.xml", "b worksheet sheet2.xml", "s sharedStrings strings.xml", "y styles styles.xml"),
		"xl/strings.xml":             `<sst><si><r><t>Mül</t></r><r><t>ler</t></r><rPh><t>x</t></rPh></si><si><t>` + strings.Repeat("long", 1000) + `</t></si></sst>`,
		"xl/styles.xml":              `<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>`,
		"xl/sheet1.xml":              `<worksheet><sheetData/></worksheet>`,
		"xl/sheet2.xml":              `<worksheet><sheetData>` + rows + `</sheetData></worksheet>`,
	}
}

const sampleRows = `<row><c t="inlineStr"><is><t>Name</t></is></c></row>` +
	`<row r="9"><c r="A9" t="s"><v>0</v></c><c r="C9" s="1"><v>46085</v></c><c t="b"><v>1</v></c><c><f>1+1</f><v>2</v></c><c><f>A1</f></c><c t="e"><v>#N/A</v></c></row>`

func TestWorkbook(t *testing.T) {
	wantText(t, Source{Data: workbookFile(sampleRows).zipped(t)}, `## Sheet: Orders

| Name |  |  |  |  |  |  |
|---|---|---|---|---|---|---|
| Müller |  | 2026-03-04 | TRUE | 2 | =A1 | #N/A |

## Sheet: 汇总 (hidden)

[no cells]`)
}

func TestNumbersReadAsTheyAreMeant(t *testing.T) {
	for _, c := range [][3]string{
		{"dd/mm/yy", "46085", "2026-03-04"},
		{`0.0" kg"`, "12.5", "12.5 kg"},
		{`0\%`, "12", "12%"},
		{`"INV-"0000`, "12", "INV-0012"},
		{`#,##0.00\ "CHF";\-#,##0.00\ "CHF"`, "-3", "-3 CHF"},
		{`#,##0,"K"`, "1500000", "1500000"},
		{`0\.0000"万"`, "15000", "15000"},
		{`yyyy"年"m"月"d"日"`, "46085", "2026-03-04"},
		{"[$-409]m/d/yy h:mm AM/PM", "46085.5", "2026-03-04 12:00:00"},
		{"d-mmm", "1", "1900-01-01"},
		{"h:mm", "0.375", "09:00:00"},
		{"[h]:mm", "1.25", "30:00:00"},
		{"0.0%", "0.125", "12.5%"},
		{"00000", "1234", "01234"},
		{"#,##0.00 [$€-407];[Red]-#,##0.00", "-1234.567", "-1234.567 €"},
		{`0 "days"`, "3", "3 days"},
		{"0.00E+00", "1500", "1500"},
		{"General", "0.30000000000000004", "0.3"},
		{"General", "1234567890123456789", "1234567890123456789"},
	} {
		if got := parseFormat(c[0]).show(c[1], false); got != c[2] {
			t.Errorf("%s as %s: got %q, want %q", c[1], c[0], got, c[2])
		}
	}
	if got := parseFormat("d/m/y").show("44623", true); got != "2026-03-04" {
		t.Errorf("counted from 1904: got %q", got)
	}
}

func sampleSlides() parts {
	shape := func(role, s string) string {
		return `<sp><nvSpPr><ph type="` + role + `"/></nvSpPr><a:p><a:r><a:t>` + s + `</a:t></a:r></a:p></sp>`
	}
	cell := func(s string) string { return "<a:tc><a:p><a:r><a:t>" + s + "</a:t></a:r></a:p></a:tc>" }
	return parts{
		"ppt/presentation.xml":            `<presentation` + namespaces + `><sldIdLst><sldId id="256" r:id="b"/><sldId id="257" r:id="a"/></sldIdLst></presentation>`,
		"ppt/_rels/presentation.xml.rels": related("a slide slides/1.xml", "b slide slides/2.xml"),
		"ppt/slides/2.xml":                `<sld` + namespaces + `>` + shape("title", "Sales") + shape("body", "Up") + shape("sldNum", "1") + `<chart r:id="c"/></sld>`,
		"ppt/slides/_rels/2.xml.rels":     related("n notesSlide ../notes.xml", "c chart ../chart.xml"),
		"ppt/notes.xml":                   `<notes>` + shape("body", "Smile") + `</notes>`,
		"ppt/chart.xml":                   `<chartSpace><chart><ser><tx><v>Tea</v></tx><cat><pt idx="0"><v>May</v></pt></cat><val><pt idx="0"><v>7</v></pt></val></ser></chart></chartSpace>`,
		"ppt/slides/1.xml":                `<sld show="0"><a:tbl><a:tr>` + cell("250") + cell("14") + `</a:tr></a:tbl></sld>`,
	}
}

func TestSlides(t *testing.T) {
	wantText(t, Source{Data: sampleSlides().zipped(t)}, `## Slide 1: Sales

Up

[chart]

- Tea: May = 7

Speaker notes: Smile

## Slide 2 (hidden)

| 250 | 14 |
|---|---|`)
}

func TestFilesThatCannotBeReadSayWhy(t *testing.T) {
	var oversized bytes.Buffer
	archive := zip.NewWriter(&oversized)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "word/document.xml", UncompressedSize64: maxUnpackedBytes + 1})
	if err := errors.Join(err, archive.Close()); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"cut short":       {sampleWord().zipped(t)[:300], "damaged"},
		"bad XML":         {wordFile("<w:p>").zipped(t), "damaged"},
		"too deep":        {wordFile(strings.Repeat("<w:p>", maxDepth)).zipped(t), "too deeply nested"},
		"too large":       {oversized.Bytes(), "too large"},
		"an endless run":  {wordFile("<w:p>" + run(strings.Repeat("x", 2*maxTagBytes)) + "</w:p>").zipped(t), "too large"},
		"OpenDocument":    {parts{"mimetype": "application/vnd.oasis.opendocument.text"}.zipped(t), "save it as .docx"},
		"with a password": {[]byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), "password"},
		"an archive":      {parts{"a.txt": "x"}.zipped(t), "only tools"},
	} {
		_, err := Read(t.Context(), Source{Data: c.data})
		if problem, ok := errors.AsType[*Problem](err); !ok || !strings.Contains(problem.In("en"), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTextIsCutAtItsLimit(t *testing.T) {
	got, err := Read(t.Context(), Source{Data: workbookFile(strings.Repeat(`<row><c t="s"><v>1</v></c></row>`, 5000)).zipped(t)})
	if err != nil || len(got.Body) > MaxTextBytes || len(got.Body) < MaxTextBytes-10 || !strings.Contains(got.Noted(""), "more than these 16 MiB") {
		t.Errorf("got %d bytes, noted as %q (%v)", len(got.Body), got.Noted(""), err)
	}
}

func TestReadingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ctx, Source{Data: sampleWord().zipped(t)}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWorkbookKeepsWhatIsCrossedOutOrDrawn(t *testing.T) {
	file := workbookFile(`<row><c s="1"><v>20</v></c><c t="inlineStr"><is><r><rPr><strike/></rPr><t>9</t></r><r><t>8</t></r></is></c></row>`)
	file["xl/styles.xml"] = `<styleSheet><fonts><font/><font><strike/></font></fonts><cellXfs><xf/><xf fontId="1"/></cellXfs></styleSheet>`
	file["xl/_rels/sheet2.xml.rels"] = related("d drawing drawing.xml")
	file["xl/drawing.xml"] = `<wsDr><sp><txBody><p><r><t>Without VAT</t></r></p></txBody></sp><pic/></wsDr>`
	wantText(t, Source{Data: file.zipped(t)}, `## Sheet: Orders

| ~~20~~ | ~~9~~8 |
|---|---|

- Text box: Without VAT
- [picture or chart, not shown]

## Sheet: 汇总 (hidden)

[no cells]`)
}

func TestSlidesKeepTheirNumbersAndShares(t *testing.T) {
	item := func(level int, numbering, s string) string {
		return fmt.Sprintf(`<p><pPr lvl="%d"><buAutoNum %s/></pPr><r><t>%s</t></r></p>`, level, numbering, s)
	}
	const fromFour = `type="arabicPeriod" startAt="4"`
	file := parts{
		"ppt/presentation.xml":            `<presentation` + namespaces + `><sldIdLst><sldId r:id="s"/></sldIdLst></presentation>`,
		"ppt/_rels/presentation.xml.rels": related("s slide slide.xml"),
		"ppt/_rels/slide.xml.rels":        related("c chart chart.xml"),
		"ppt/chart.xml":                   `<chartSpace><ser><val><formatCode>0%</formatCode><pt><v>0.25</v></pt></val></ser></chartSpace>`,
		"ppt/slide.xml": `<sld` + namespaces + `><sp>` + item(0, fromFour, "Buy") + item(1, `type="alphaLcParenR"`, "tea") + item(0, fromFour, "Sell") +
			item(0, `type="arabicPeriod"`, "Rest") + `</sp><chart r:id="c"/></sld>`,
	}
	wantText(t, Source{Data: file.zipped(t)}, "## Slide 1\n\n4. Buy\n  a. tea\n5. Sell\n1. Rest\n\n[chart]\n\n- Series: 25%")
}
