package feishu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

const (
	scopeTables = "base:table:read"
	scopeFields = scopeTables + " base:field:read"
	recordsPath = "bitable/v1/apps/%s/tables/%s/records/"
	// recordBatch is the least of the limits on creating, updating and deleting.
	recordBatch = 500
)

func bitableTools() []spec {
	return []spec{
		define("bitable", "list_tables", "List the tables of a Base (Bitable).", reads, scopeTables, (*user).listTables),
		define("bitable", "list_fields", "List a table's fields.", reads, scopeFields, (*user).listFields),
		define("bitable", "create_table", "Create a table in a Base.", writes, "base:table:create", (*user).createTable),
		define("bitable", "search_records", "Find a table's records, with filter and sort.", reads, scopeFields+" base:record:retrieve", (*user).searchRecords),
		define("bitable", "create_records", "Add records to a table.", writes, scopeFields+" base:record:create", (*user).createRecords),
		define("bitable", "update_records", "Change a table's records.", writes, scopeFields+" base:record:update", (*user).updateRecords),
		define("bitable", "delete_records", "Delete a table's records.", deletesOrShares, scopeTables+" base:record:delete", (*user).deleteRecords),
	}
}

type baseInput struct {
	Base string `json:"base" jsonschema:"link or token"`
}

type tableInput struct {
	baseInput
	Table string `json:"table,omitempty" jsonschema:"name or id; not needed if the link has it or there is one table"`
}

type table struct {
	ID     string `json:"table_id"`
	Name   string
	base   target
	fields []field
}

func (t table) link() string { return t.base.link() + "?table=" + t.ID }

func (u *user) tables(base target) ([]table, error) {
	tables, _, err := list[table](u, "", 0, 100, nil, "bitable/v1/apps/%s/tables", base.token)
	for i := range tables {
		tables[i].base = base
	}
	return tables, err
}

func tableLine(t table) string { return t.Name + " " + t.link() }

func (u *user) table(in tableInput, withFields bool) (t table, err error) {
	base, err := u.resolve(in.Base, "bitable")
	if err != nil {
		return t, err
	}
	tables, err := u.tables(base)
	if err != nil {
		return t, err
	}
	wanted := cmp.Or(in.Table, base.query.Get("table"))
	i := slices.IndexFunc(tables, func(t table) bool {
		return t.ID == wanted || strings.EqualFold(t.Name, wanted) || wanted == "" && len(tables) == 1
	})
	if i < 0 {
		return t, errors.New("say which table:\n" + lines(tables, "", tableLine))
	}
	t = tables[i]
	if withFields {
		t.fields, _, err = list[field](u, "", 0, 100, nil, "bitable/v1/apps/%s/tables/%s/fields", base.token, t.ID)
	}
	return t, err
}

func (t table) field(name string) (field, error) {
	names := make([]string, len(t.fields))
	for i, f := range t.fields {
		names[i] = f.Name
		if f.Name == name {
			return f, nil
		}
	}
	if i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(strings.TrimSpace(n), strings.TrimSpace(name)) }); i >= 0 {
		return t.fields[i], nil
	}
	return field{}, fmt.Errorf("there is no field %q; did you mean %q? The fields are %q", name, text.Nearest(name, names), names)
}

func (u *user) listTables(in baseInput) (string, error) {
	base, err := u.resolve(in.Base, "bitable")
	if err != nil {
		return "", err
	}
	tables, err := u.tables(base)
	return lines(tables, "", tableLine), err
}

func (u *user) listFields(in tableInput) (string, error) {
	t, err := u.table(in, true)
	return tableLine(t) + "\n" + lines(t.fields, "", field.String), err
}

type createTableInput struct {
	baseInput
	Name   string `json:"name"`
	Fields []struct {
		Name    string   `json:"name"`
		Type    string   `json:"type" jsonschema:"text, number, select, multi_select, date, checkbox, person, phone or url"`
		Options []string `json:"options,omitempty"`
	} `json:"fields"`
}

func (u *user) createTable(in createTableInput) (string, error) {
	var body struct {
		Table struct {
			Name   string  `json:"name"`
			Fields []field `json:"fields,omitempty"`
		} `json:"table"`
	}
	body.Table.Name = in.Name
	for _, given := range in.Fields {
		f, err := newField(given.Name, given.Type, given.Options)
		if err != nil {
			return "", err
		}
		body.Table.Fields = append(body.Table.Fields, f)
	}
	base, err := u.resolve(in.Base, "bitable")
	if err != nil {
		return "", err
	}
	made, err := post[table](u, body, "bitable/v1/apps/%s/tables", base.token)
	made.base = base
	return "Created " + made.link(), err
}

// A record's fields go by name.
type record struct {
	ID     string                     `json:"record_id,omitempty"`
	Fields map[string]json.RawMessage `json:"fields"`
}

type searchRecordsInput struct {
	tableInput
	Filter []struct {
		Field    string          `json:"field"`
		Operator string          `json:"operator" jsonschema:"is, isNot, contains, doesNotContain, isEmpty, isNotEmpty, isGreater, isGreaterEqual, isLess or isLessEqual"`
		Value    json.RawMessage `json:"value,omitempty"`
	} `json:"filter,omitempty"`
	MatchAny bool     `json:"match_any,omitempty" jsonschema:"one condition is enough"`
	Sort     []string `json:"sort,omitempty" jsonschema:"field names; a leading - sorts downwards"`
	Fields   []string `json:"fields,omitempty" jsonschema:"only these"`
	Limit    int      `json:"limit,omitempty" jsonschema:"100 by default, 500 at most"`
	paged
}

type recordQuery struct {
	Fields []string `json:"field_names,omitempty"`
	Sort   []order  `json:"sort,omitempty"`
	Filter struct {
		Conjunction string      `json:"conjunction"`
		Conditions  []condition `json:"conditions"`
	} `json:"filter,omitzero"`
}

type order struct {
	Field string `json:"field_name"`
	Down  bool   `json:"desc"`
}

type condition struct {
	Field    string   `json:"field_name"`
	Operator string   `json:"operator"`
	Value    []string `json:"value"`
}

func (u *user) recordQuery(t table, in searchRecordsInput) (q recordQuery, err error) {
	named := func(name string) field {
		f, problem := t.field(name)
		err = cmp.Or(err, problem)
		return f
	}
	for _, name := range in.Fields {
		q.Fields = append(q.Fields, named(name).Name)
	}
	for _, key := range in.Sort {
		name, down := strings.CutPrefix(key, "-")
		q.Sort = append(q.Sort, order{named(name).Name, down})
	}
	for _, c := range in.Filter {
		converted, problem := u.condition(named(c.Field), c.Operator, c.Value)
		q.Filter.Conditions = append(q.Filter.Conditions, converted)
		err = cmp.Or(err, problem)
		q.Filter.Conjunction = "and"
		if in.MatchAny {
			q.Filter.Conjunction = "or"
		}
	}
	return q, err
}

func (u *user) searchRecords(in searchRecordsInput) (string, error) {
	t, err := u.table(in.tableInput, true)
	if err != nil {
		return "", err
	}
	query, err := u.recordQuery(t, in)
	if err != nil {
		return "", err
	}
	size := min(cmp.Or(max(in.Limit, 0), listed), 500)
	records, next, err := pages(in.PageToken, size, func(token string) (page[record], error) {
		return send[page[record]](u, http.MethodPost, values("page_size", strconv.Itoa(size), "page_token", token), query, recordsPath+"search", t.base.token, t.ID)
	})
	return tableLine(t) + "\n" + lines(records, next, func(r record) string {
		cells := []string{r.ID}
		for _, f := range t.fields {
			if shown := u.show(f, r.Fields[f.Name]); shown != "" {
				cells = append(cells, f.Name+": "+strings.ReplaceAll(shown, "\n", `\n`))
			}
		}
		return strings.Join(cells, " | ")
	}), err
}

type createRecordsInput struct {
	tableInput
	Records []map[string]json.RawMessage `json:"records" jsonschema:"each maps field names to plain values; dates as 2026-12-31 14:30, people by name or as me"`
}

func (u *user) createRecords(in createRecordsInput) (string, error) {
	records := make([]record, len(in.Records))
	for i, fields := range in.Records {
		records[i].Fields = fields
	}
	return u.writeRecords(in.tableInput, "batch_create", "Created", records)
}

type updateRecordsInput struct {
	tableInput
	Records []record `json:"records" jsonschema:"record_id, and the fields to change; null empties one"`
}

func (u *user) updateRecords(in updateRecordsInput) (string, error) {
	if slices.ContainsFunc(in.Records, func(r record) bool { return r.ID == "" }) {
		return "", errors.New("each record needs its record_id")
	}
	return u.writeRecords(in.tableInput, "batch_update", "Updated", in.Records)
}

// writeRecords converts every value before it writes any.
func (u *user) writeRecords(in tableInput, action, verb string, records []record) (string, error) {
	t, err := u.table(in, true)
	if err != nil {
		return "", err
	}
	for i, r := range records {
		records[i].Fields = map[string]json.RawMessage{}
		for name, value := range r.Fields {
			f, err := t.field(name)
			if err == nil {
				records[i].Fields[f.Name], err = u.cell(f, value)
			}
			if err != nil {
				return "", fmt.Errorf("nothing was written: record %d, %s: %w", i+1, name, err)
			}
		}
	}
	type batch struct {
		Records []record `json:"records"`
	}
	var ids []string
	err = inBatches(records, recordBatch, "records", func(some []record, _ int) error {
		written, err := post[batch](u, batch{some}, recordsPath+action, t.base.token, t.ID)
		for _, r := range written.Records {
			ids = append(ids, r.ID)
		}
		return err
	})
	return fmt.Sprintf("%s %d records in %s\n%s", verb, len(records), t.link(), text.Clip(strings.Join(ids, " "), 2000)), err
}

type deleteRecordsInput struct {
	tableInput
	IDs []string `json:"record_ids"`
}

func (u *user) deleteRecords(in deleteRecordsInput) (string, error) {
	t, err := u.table(in.tableInput, false)
	if err != nil {
		return "", err
	}
	err = inBatches(in.IDs, recordBatch, "records", func(ids []string, _ int) error {
		_, err := post[ignored](u, struct {
			Records []string `json:"records"`
		}{ids}, recordsPath+"batch_delete", t.base.token, t.ID)
		return err
	})
	return fmt.Sprintf("Deleted %d records of %s", len(in.IDs), t.link()), err
}
