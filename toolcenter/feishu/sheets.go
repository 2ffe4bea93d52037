package feishu

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	scopeSheetMeta  = "sheets:spreadsheet.meta:read"
	scopeSheetRead  = "sheets:spreadsheet:read"
	scopeSheetWrite = scopeSheetMeta + " sheets:spreadsheet:write_only"
	// The most that one write may cover.
	maxRows, maxColumns = 5000, 100
	rowsRead            = 200
)

func sheetTools() []spec {
	return []spec{
		define("sheet", "list", "List a spreadsheet's sheets.", reads, scopeSheetMeta, (*user).listSheets),
		define("sheet", "read", "Read a sheet's cells as CSV.", reads, scopeSheetMeta+" "+scopeSheetRead, (*user).readSheet),
		define("sheet", "write", "Overwrite a sheet's cells.", writes, scopeSheetWrite, (*user).writeSheet),
		define("sheet", "append", "Add rows to the end of a sheet.", writes, scopeSheetWrite+" "+scopeSheetRead, (*user).appendSheet),
	}
}

type spreadsheetInput struct {
	Spreadsheet string `json:"spreadsheet" jsonschema:"link or token"`
}

type sheetInput struct {
	spreadsheetInput
	Sheet string `json:"sheet,omitempty" jsonschema:"title or id; the default is the link's, or the first"`
}

type sheet struct {
	ID    string `json:"sheet_id"`
	Title string
	Grid  struct {
		Rows    int `json:"row_count"`
		Columns int `json:"column_count"`
	} `json:"grid_properties"`
	in target
}

func (s sheet) String() string {
	return fmt.Sprintf("%s (%d rows, %d columns) %s", s.Title, s.Grid.Rows, s.Grid.Columns, s.link())
}

func (s sheet) link() string { return s.in.link() + "?sheet=" + s.ID }

func (u *user) sheets(ref string) ([]sheet, error) {
	file, err := u.resolve(ref, "sheet")
	if err != nil {
		return nil, err
	}
	found, err := get[struct{ Sheets []sheet }](u, nil, "sheets/v3/spreadsheets/%s/sheets/query", file.token)
	for i := range found.Sheets {
		found.Sheets[i].in = file
	}
	return found.Sheets, err
}

func (u *user) sheet(in sheetInput) (sheet, error) {
	sheets, err := u.sheets(in.Spreadsheet)
	for _, s := range sheets {
		if wanted := cmp.Or(in.Sheet, s.in.query.Get("sheet")); wanted == "" || wanted == s.ID || strings.EqualFold(wanted, s.Title) {
			return s, nil
		}
	}
	return sheet{}, cmp.Or(err, errors.New("there is no such sheet; there are:\n"+lines(sheets, "", sheet.String)))
}

func (u *user) listSheets(in spreadsheetInput) (string, error) {
	sheets, err := u.sheets(in.Spreadsheet)
	return lines(sheets, "", sheet.String), err
}

// A cellRef counts from 1. A part that was left out is 0.
type cellRef struct{ column, row int }

var cellPattern = regexp.MustCompile(`^([A-Z]{0,3})([0-9]{0,7})$`)

func parseCell(s string) (c cellRef, err error) {
	m := cellPattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(s)))
	if m == nil {
		return c, fmt.Errorf("%q is not a cell such as B2", s)
	}
	for _, letter := range m[1] {
		c.column = 26*c.column + int(letter-'A') + 1
	}
	c.row, _ = strconv.Atoi(m[2]) // none is 0
	return c, nil
}

func (c cellRef) String() string {
	letters := ""
	for n := c.column; n > 0; n = (n - 1) / 26 {
		letters = string(rune('A'+(n-1)%26)) + letters
	}
	return letters + strconv.Itoa(c.row)
}

// cells reads a range as text, without the blanks that end a row or the range.
func (u *user) cells(s sheet, from, to cellRef) (rows [][]string, err error) {
	got, err := get[struct {
		ValueRange struct{ Values [][]json.RawMessage }
	}](u, values("valueRenderOption", "FormattedValue", "dateTimeRenderOption", "FormattedString"),
		"sheets/v2/spreadsheets/%s/values/%s", s.in.token, fmt.Sprintf("%s!%v:%v", s.ID, from, to))
	used := 0
	for _, row := range got.ValueRange.Values {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = flatten(value, "")
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		rows = append(rows, cells)
		if len(cells) > 0 {
			used = len(rows)
		}
	}
	return rows[:used], err
}

// lastRow returns the number and the first cell of the last row that is not blank.
func (u *user) lastRow(s sheet) (n int, first string, err error) {
	const step = 1000
	for end := s.Grid.Rows; end > 0 && err == nil; end -= step {
		var rows [][]string
		above := max(end-step, 0)
		rows, err = u.cells(s, cellRef{1, above + 1}, cellRef{min(s.Grid.Columns, maxColumns), end})
		if len(rows) > 0 {
			return above + len(rows), rows[len(rows)-1][0], nil
		}
	}
	return 0, "", err
}

type readSheetInput struct {
	sheetInput
	Range string `json:"range,omitempty" jsonschema:"such as A1:D50; the default is the first 200 rows"`
}

func (u *user) readSheet(in readSheetInput) (string, error) {
	first, last, isSpan := strings.Cut(in.Range, ":")
	if !isSpan {
		last = first
	}
	from, fromErr := parseCell(first)
	to, toErr := parseCell(last)
	s, err := u.sheet(in.sheetInput)
	if err := cmp.Or(fromErr, toErr, err); err != nil {
		return "", err
	}
	from = cellRef{max(from.column, 1), max(from.row, 1)}
	if from.row > s.Grid.Rows {
		return "", fmt.Errorf("the sheet has only %d rows", s.Grid.Rows)
	}
	end := cellRef{cmp.Or(to.column, s.Grid.Columns), min(cmp.Or(to.row, s.Grid.Rows), s.Grid.Rows)}
	to = cellRef{end.column, min(cmp.Or(to.row, from.row+rowsRead-1), from.row+maxRows-1, end.row)}
	rows, err := u.cells(s, from, to)
	var out strings.Builder
	err = cmp.Or(err, csv.NewWriter(&out).WriteAll(rows))
	result := fmt.Sprintf("%s %v:%v %s\n%s", s.Title, from, to, s.link(), strings.TrimSuffix(out.String(), "\n"))
	if to.row < end.row {
		result += fmt.Sprintf("\n[the sheet has %d rows; go on with the range %v:%v]", s.Grid.Rows, cellRef{from.column, to.row + 1}, cellRef{end.column, min(end.row, to.row+rowsRead)})
	}
	return result, err
}

type rowsInput struct {
	sheetInput
	Rows     [][]json.RawMessage `json:"rows"`
	Formulas bool                `json:"formulas,omitempty" jsonschema:"take text that starts with = as a formula"`
}

// grid returns the rows as a rectangle, with formulas marked if they were
// asked for. Feishu stores a plain string as text, whatever it starts with.
func (in rowsInput) grid() (rows [][]json.RawMessage, width int) {
	for _, row := range in.Rows {
		width = max(width, len(row))
	}
	for _, row := range in.Rows {
		cells := slices.Repeat([]json.RawMessage{json.RawMessage(`""`)}, width)
		for i, value := range row {
			s := scalar(value)
			switch quoted, _ := json.Marshal(s); {
			case value[0] == '"' && strings.HasPrefix(s, "=") && in.Formulas:
				cells[i] = fmt.Appendf(nil, `{"type":"formula","text":%s}`, quoted)
			case value[0] == '"' || value[0] == '-' || value[0] >= '0' && value[0] <= '9':
				cells[i] = value
			default: // true, null, or an object that could mention someone
				cells[i] = quoted
			}
		}
		rows = append(rows, cells)
	}
	return rows, width
}

func valueRange(s sheet, from cellRef, rows [][]json.RawMessage) any {
	var body struct {
		ValueRange struct {
			Range  string              `json:"range"`
			Values [][]json.RawMessage `json:"values"`
		} `json:"valueRange"`
	}
	body.ValueRange.Range = fmt.Sprintf("%s!%v:%v", s.ID, from, cellRef{from.column + len(rows[0]) - 1, from.row + len(rows) - 1})
	body.ValueRange.Values = rows
	return body
}

type writeSheetInput struct {
	rowsInput
	Start string `json:"start" jsonschema:"the top left cell, such as A1"`
}

func (u *user) writeSheet(in writeSheetInput) (string, error) {
	corner, _, _ := strings.Cut(in.Start, ":")
	start, err := parseCell(corner)
	if err != nil || start.column == 0 || start.row == 0 {
		return "", fmt.Errorf("%q is not a cell such as B2", in.Start)
	}
	s, err := u.sheet(in.sheetInput)
	if err != nil {
		return "", err
	}
	rows, width := in.grid()
	err = inBatches(rows, maxRows, "rows", func(some [][]json.RawMessage, done int) error {
		return inBatches(make([]struct{}, width), maxColumns, "columns", func(columns []struct{}, left int) error {
			piece := make([][]json.RawMessage, len(some))
			for i, row := range some {
				piece[i] = row[left : left+len(columns)]
			}
			_, err := send[ignored](u, http.MethodPut, nil, valueRange(s, cellRef{start.column + left, start.row + done}, piece), "sheets/v2/spreadsheets/%s/values", s.in.token)
			return err
		})
	})
	return fmt.Sprintf("Wrote %d rows from %v in %s", len(rows), start, s.link()), err
}

func (u *user) appendSheet(in rowsInput) (string, error) {
	rows, width := in.grid()
	if width == 0 || width > maxColumns {
		return "", fmt.Errorf("rows can be appended with 1 to %d columns; feishu_sheet_write takes wider ones", maxColumns)
	}
	s, err := u.sheet(in.sheetInput)
	if err != nil {
		return "", err
	}
	last, first, err := u.lastRow(s)
	if err != nil {
		return "", err
	}
	err = inBatches(rows, maxRows, "rows", func(some [][]json.RawMessage, done int) error {
		// Feishu writes at the first blank that it finds below this cell, even if there are rows after it.
		from := cellRef{1, last + done}
		if first == "" {
			from.row++
		}
		first = scalar(some[len(some)-1][0])
		_, err := send[ignored](u, http.MethodPost, values("insertDataOption", "INSERT_ROWS"), valueRange(s, from, some), "sheets/v2/spreadsheets/%s/values_append", s.in.token)
		return err
	})
	return fmt.Sprintf("Appended %d rows to %s", len(rows), s.link()), err
}
