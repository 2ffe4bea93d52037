package feishutest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	larkbitable "github.com/larksuite/oapi-sdk-go/v3/service/bitable/v1"
	larksheets "github.com/larksuite/oapi-sdk-go/v3/service/sheets/v3"
)

// A Column is a field of a Base's table. Type is Feishu's number for it.
type Column struct {
	Name     string `json:"field_name"`
	Type     int    `json:"type"`
	Property Fields `json:"property"`
}

// A Record holds values as they were written. By is the open_id that created it.
type Record struct {
	ID     string `json:"record_id"`
	Fields Fields `json:"fields"`
	By     string `json:"-"`
}

type baseTable struct {
	id, name string
	columns  []Column
	records  []Record
}

// AddTable adds a table to a Base.
func (s *Server) AddTable(base File, name string, columns ...Column) {
	s.locked(func() {
		f := s.filesWhere(func(f *File) bool { return f.Token == base.Token })[0]
		f.tables = append(f.tables, &baseTable{id: s.newID("tbl"), name: name, columns: columns})
	})
}

// Records returns the records of a Base's tables.
func (s *Server) Records(base File) (records []Record) {
	s.locked(func() {
		for _, t := range s.filesWhere(func(f *File) bool { return f.Token == base.Token })[0].tables {
			records = append(records, t.records...)
		}
	})
	return records
}

// Cells returns a sheet's rows as JSON, as they were written.
func (s *Server) Cells(sheet File) (rows []string) {
	s.locked(func() {
		rows = each(s.filesWhere(func(f *File) bool { return f.Token == sheet.Token })[0].cells, func(row []any) string { return toJSON(row) })
	})
	return rows
}

func (t *baseTable) typeOf(name string) int {
	if i := slices.IndexFunc(t.columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return t.columns[i].Type
	}
	return 0
}

func (t *baseTable) index(id string) int {
	return slices.IndexFunc(t.records, func(r Record) bool { return r.ID == id })
}

// cellShapes match the JSON that each type of column takes.
var cellShapes = map[int]*regexp.Regexp{1: regexp.MustCompile(`^"`), 2: regexp.MustCompile(`^-?\d`), 3: regexp.MustCompile(`^"`), 4: regexp.MustCompile(`^\[["\]]`),
	5: regexp.MustCompile(`^\d{12,13}$`), 7: regexp.MustCompile(`^(true|false)$`), 11: regexp.MustCompile(`^\[(\{"id":"ou_\w+"\},?)*\]$`),
	13: regexp.MustCompile(`^"\+?\d+"$`), 15: regexp.MustCompile(`^\{"link":".+","text":".*"\}$`), 18: regexp.MustCompile(`^\[("rec\d+",?)*\]$`)}

// shown is a record as a search gives it.
func (t *baseTable) shown(r Record, only []string) Record {
	fields := Fields{}
	for name, value := range r.Fields {
		switch kind := t.typeOf(name); {
		case value == nil || len(only) > 0 && !slices.Contains(only, name):
		case kind == 1:
			fields[name] = []Fields{{"type": "text", "text": value}}
		case kind == 11:
			fields[name] = each(value.([]any), func(p any) Fields { return Fields{"id": p.(Fields)["id"], "name": Name(p.(Fields)["id"].(string))} })
		case kind == 18:
			fields[name] = Fields{"link_record_ids": value}
		default:
			fields[name] = value
		}
	}
	return Record{ID: r.ID, Fields: fields}
}

func (s *Server) routeBases() {
	const tables = "bitable/v1/apps/{token}/tables"
	onTable := func(permission string, h func(*request, *baseTable) (any, *Fault)) handler {
		return s.on("bitable", permission, func(r *request, f *File) (any, *Fault) {
			if i := slices.IndexFunc(f.tables, func(t *baseTable) bool { return t.id == r.PathValue("table") }); i >= 0 {
				return h(r, f.tables[i])
			}
			return nil, &Fault{Code: 1254041, Message: "TableIdNotFound"}
		})
	}
	s.asUser("GET "+tables, "base:table:read", nil, larkbitable.ListAppTableRespData{}, s.on("bitable", "view", func(r *request, f *File) (any, *Fault) {
		return page(r, "items", each(f.tables, func(t *baseTable) Fields { return Fields{"table_id": t.id, "name": t.name} }), 100)
	}))
	s.asUser("POST "+tables, "base:table:create", larkbitable.CreateAppTableReqBody{}, larkbitable.CreateAppTableRespData{}, s.on("bitable", "edit", func(r *request, f *File) (any, *Fault) {
		in := bodyOf[struct {
			Table struct {
				Name   string
				Fields []Column
			}
		}](r).Table
		if in.Name == "" || len(in.Fields) > 0 && !slices.Contains([]int{1, 2, 5, 13, 15, 20, 22}, in.Fields[0].Type) {
			return nil, &Fault{Code: 1254012, Message: "NotSupportFieldOrView"}
		}
		t := &baseTable{id: s.newID("tbl"), name: in.Name, columns: in.Fields}
		f.tables = append(f.tables, t)
		return Fields{"table_id": t.id}, nil
	}))
	s.asUser("GET "+tables+"/{table}/fields", "base:field:read", nil, larkbitable.ListAppTableFieldRespData{}, onTable("view", func(r *request, t *baseTable) (any, *Fault) {
		return page(r, "items", t.columns, 100)
	}))
	const records = "POST " + tables + "/{table}/records/"
	s.asUser(records+"search", "base:record:retrieve", larkbitable.SearchAppTableRecordReqBody{}, larkbitable.SearchAppTableRecordRespData{}, onTable("view", searchRecords))
	s.asUser(records+"batch_create", "base:record:create", larkbitable.BatchCreateAppTableRecordReqBody{}, larkbitable.BatchCreateAppTableRecordRespData{}, onTable("edit", s.writeRecords))
	s.asUser(records+"batch_update", "base:record:update", larkbitable.BatchUpdateAppTableRecordReqBody{}, larkbitable.BatchUpdateAppTableRecordRespData{}, onTable("edit", s.writeRecords))
	s.asUser(records+"batch_delete", "base:record:delete", larkbitable.BatchDeleteAppTableRecordReqBody{}, nil, onTable("edit", func(r *request, t *baseTable) (any, *Fault) {
		ids := bodyOf[struct{ Records []string }](r).Records
		if len(ids) > 500 || slices.ContainsFunc(ids, func(id string) bool { return t.index(id) < 0 }) {
			return nil, &Fault{Code: 1254043, Message: "RecordIdNotFound, or more than 500"}
		}
		t.records = slices.DeleteFunc(t.records, func(r Record) bool { return slices.Contains(ids, r.ID) })
		return Fields{}, nil
	}))
}

// writeRecords writes all of a batch or none. A Base refuses with HTTP 200.
func (s *Server) writeRecords(r *request, t *baseTable) (any, *Fault) {
	records, update := bodyOf[struct{ Records []Record }](r).Records, strings.HasSuffix(r.URL.Path, "update")
	if len(records) > 1000 {
		return nil, &Fault{Code: 1254104, Message: "RecordAddOnceExceedLimit"}
	}
	for _, record := range records {
		if update && t.index(record.ID) < 0 {
			return nil, &Fault{Code: 1254043, Message: "RecordIdNotFound"}
		}
		for name, value := range record.Fields {
			if shape := cellShapes[t.typeOf(name)]; shape == nil || value != nil && !shape.MatchString(toJSON(value)) {
				return nil, &Fault{Code: 1254060, Message: "FieldNameNotFound or FieldConvFail: " + name}
			}
		}
	}
	for i, record := range records {
		if update {
			old := &t.records[t.index(record.ID)]
			old.Fields = maps.Clone(old.Fields)
			maps.Copy(old.Fields, record.Fields)
		} else {
			records[i].ID, records[i].By = s.newID("rec"), r.user
			t.records = append(t.records, records[i])
		}
	}
	return Fields{"records": records}, nil
}

type recordCondition struct {
	Field    string `json:"field_name"`
	Operator string
	Value    []string
}

// holds tests a value. Dates are compared by the day, in the Base's zone of UTC+8, and take fewer operators.
func (c recordCondition) holds(kind int, value any) (holds, valid bool) {
	if c.Operator == "isEmpty" || c.Operator == "isNotEmpty" {
		return (value == nil) == (c.Operator == "isEmpty"), kind != 0 && c.Value != nil && len(c.Value) == 0
	}
	if len(c.Value) == 0 || kind == 0 || kind == 7 && c.Value[0] != "true" && c.Value[0] != "false" {
		return false, false
	}
	wanted := c.Value[len(c.Value)-1]
	order := strings.Compare(fmt.Sprint(value), wanted)
	if kind == 2 || kind == 5 {
		have, _ := value.(float64)
		want, err := strconv.ParseFloat(wanted, 64)
		order = cmp.Compare(have, want)
		if kind == 5 {
			day := func(millis float64) int { return int(millis/3_600_000+8) / 24 }
			order = cmp.Compare(day(have), day(want))
		}
		if err != nil || kind == 5 && (c.Value[0] != "ExactDate" || !slices.Contains([]string{"is", "isGreater", "isLess"}, c.Operator)) {
			return false, false
		}
	}
	has := strings.Contains(toJSON(value), wanted)
	holds, valid = map[string]bool{"is": order == 0, "isNot": order != 0, "contains": has, "doesNotContain": !has,
		"isGreater": order > 0, "isGreaterEqual": order >= 0, "isLess": order < 0, "isLessEqual": order <= 0}[c.Operator]
	return holds && value != nil, valid
}

func searchRecords(r *request, t *baseTable) (any, *Fault) {
	in := bodyOf[struct {
		Only   []string `json:"field_names"`
		Sort   []larkbitable.Sort
		Filter struct {
			Conjunction string
			Conditions  []recordCondition
		}
	}](r)
	for _, c := range in.Filter.Conditions {
		if _, valid := c.holds(t.typeOf(c.Field), nil); !valid || in.Filter.Conjunction == "" {
			return nil, &Fault{Code: 1254018, Message: "InvalidFilter"}
		}
	}
	found := slices.DeleteFunc(slices.Clone(t.records), func(record Record) bool {
		held := each(in.Filter.Conditions, func(c recordCondition) bool {
			holds, _ := c.holds(t.typeOf(c.Field), record.Fields[c.Field])
			return holds
		})
		return slices.Contains(held, false) && (in.Filter.Conjunction == "and" || !slices.Contains(held, true))
	})
	for _, by := range slices.Backward(in.Sort) {
		slices.SortStableFunc(found, func(a, b Record) int {
			if by.Desc != nil && *by.Desc {
				a, b = b, a
			}
			x, _ := a.Fields[*by.FieldName].(float64)
			y, _ := b.Fields[*by.FieldName].(float64)
			return cmp.Or(cmp.Compare(x, y), cmp.Compare(toJSON(a.Fields[*by.FieldName]), toJSON(b.Fields[*by.FieldName])))
		})
	}
	return page(r, "items", each(found, func(record Record) Record { return t.shown(record, in.Only) }), 500)
}

// SheetID is the id of each spreadsheet's one sheet.
const SheetID = "6e5ed3"

var rangePattern = regexp.MustCompile(`^` + SheetID + `!([A-Z]+)([1-9]\d*):([A-Z]+)([1-9]\d*)$`)

// A span counts from 0, and leaves out its ends.
type span struct{ left, top, right, bottom int }

func parseRange(s string) (at span, fault *Fault) {
	column := func(letters string) (n int) {
		for _, letter := range letters {
			n = 26*n + int(letter-'A') + 1
		}
		return n
	}
	if m := rangePattern.FindStringSubmatch(s); m != nil {
		top, _ := strconv.Atoi(m[2])
		bottom, _ := strconv.Atoi(m[4])
		at = span{column(m[1]) - 1, top - 1, column(m[3]), bottom}
	}
	if at.left >= at.right || at.top >= at.bottom {
		fault = &Fault{Code: 90202, Message: "wrong range"}
	}
	return at, fault
}

func (f *File) cell(row, column int) any {
	if row < len(f.cells) && column < len(f.cells[row]) && f.cells[row][column] != "" {
		return f.cells[row][column]
	}
	return nil
}

func (s *Server) routeSheets() {
	s.asUser("GET sheets/v3/spreadsheets/{token}/sheets/query", "sheets:spreadsheet.meta:read", nil, larksheets.QuerySpreadsheetSheetRespData{}, s.on("sheet", "view", func(_ *request, f *File) (any, *Fault) {
		width := slices.Max(append(each(f.cells, func(row []any) int { return len(row) }), 20))
		return Fields{"sheets": []Fields{{"sheet_id": SheetID, "title": "Sheet1", "resource_type": "sheet", "grid_properties": Fields{"row_count": max(200, len(f.cells)), "column_count": width}}}}, nil
	}))
	s.asUser("GET sheets/v2/spreadsheets/{token}/values/{range}", "sheets:spreadsheet:read", nil, nil, s.on("sheet", "view", func(r *request, f *File) (any, *Fault) {
		at, fault := parseRange(r.PathValue("range"))
		var rows [][]any
		for row := at.top; row < at.bottom; row++ {
			rows = append(rows, nil)
			for column := at.left; column < at.right; column++ {
				rows[row-at.top] = append(rows[row-at.top], f.cell(row, column))
			}
		}
		return Fields{"valueRange": Fields{"range": r.PathValue("range"), "values": rows}}, fault
	}))
	s.asUser("PUT sheets/v2/spreadsheets/{token}/values", "sheets:spreadsheet:write_only", sheetWrite{}, nil, s.on("sheet", "edit", writeCells))
	s.asUser("POST sheets/v2/spreadsheets/{token}/values_append", "sheets:spreadsheet:write_only", sheetWrite{}, nil, s.on("sheet", "edit", writeCells))
}

// A sheetWrite is of the v2 API, which the SDK has no types for.
type sheetWrite struct {
	ValueRange struct {
		Range  string
		Values [][]any
	}
}

func writeCells(r *request, f *File) (any, *Fault) {
	in := bodyOf[sheetWrite](r).ValueRange
	at, fault := parseRange(in.Range)
	if fault != nil || at.bottom-at.top > 5000 || at.right-at.left > 100 || len(in.Values) > at.bottom-at.top {
		return nil, cmp.Or(fault, &Fault{Code: 90227, Message: "request too large"})
	}
	for _, row := range in.Values {
		if len(row) > at.right-at.left || slices.ContainsFunc(row, func(value any) bool {
			object, isObject := value.(Fields)
			_, isBool := value.(bool)
			return isBool || isObject && object["segmentStyle"] == nil && !slices.Contains([]any{"formula", "url", "mention", "multipleValue"}, object["type"])
		}) {
			return nil, &Fault{Code: 90204, Message: "invalid cell type, or more cells than the range"}
		}
	}
	if strings.HasSuffix(r.URL.Path, "append") { // at the first blank in the range's first column, even if there are rows below
		for f.cell(at.top, at.left) != nil {
			at.top++
		}
		if r.FormValue("insertDataOption") == "INSERT_ROWS" && at.top < len(f.cells) {
			f.cells = slices.Insert(f.cells, at.top, make([][]any, len(in.Values))...)
		}
	}
	f.cells = append(f.cells, make([][]any, max(0, at.top+len(in.Values)-len(f.cells)))...)
	for i, values := range in.Values {
		row := &f.cells[at.top+i]
		*row = append(*row, make([]any, max(0, at.left+len(values)-len(*row)))...)
		copy((*row)[at.left:], values)
	}
	return Fields{"spreadsheetToken": f.Token}, nil
}
