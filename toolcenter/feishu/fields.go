package feishu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// fieldTypes names the types of a Base's columns.
var fieldTypes = map[int]string{1: "text", 2: "number", 3: "select", 4: "multi_select", 5: "date", 7: "checkbox", 11: "person", 13: "phone",
	15: "url", 17: "attachment", 18: "link", 19: "lookup", 20: "formula", 21: "link", 22: "location", 23: "group",
	1001: "created_time", 1002: "modified_time", 1003: "created_by", 1004: "modified_by", 1005: "auto_number"}

type field struct {
	Name     string `json:"field_name"`
	Type     int    `json:"type"`
	Property struct {
		Options []option `json:"options"`
	} `json:"property,omitzero"`
}

type option struct {
	Name string `json:"name"`
}

func newField(name, kind string, options []string) (field, error) {
	const lastPlain = 15 // later types need settings of their own
	for code, known := range fieldTypes {
		if known == kind && code <= lastPlain {
			f := field{Name: name, Type: code}
			for _, o := range options {
				f.Property.Options = append(f.Property.Options, option{o})
			}
			return f, nil
		}
	}
	return field{}, fmt.Errorf("a field of the type %q cannot be created", kind)
}

func (f field) kind() string { return cmp.Or(fieldTypes[f.Type], strconv.Itoa(f.Type)) }

func (f field) isDate() bool { return f.kind() == "date" || strings.HasSuffix(f.kind(), "_time") }

func (f field) String() string {
	line := f.Name + " (" + f.kind() + ")"
	for _, o := range f.Property.Options {
		line += " " + strconv.Quote(o.Name)
	}
	return line
}

// choice returns an existing option's own spelling, lest a new one be made by accident.
func (f field) choice(name string) string {
	if i := slices.IndexFunc(f.Property.Options, func(o option) bool { return strings.EqualFold(o.Name, name) }); i >= 0 && !slices.Contains(f.Property.Options, option{name}) {
		return f.Property.Options[i].Name
	}
	return name
}

// scalar returns a JSON string's text, and any other value as it is written.
func scalar(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return string(value)
	}
	return s
}

// several reads a list, or text with commas.
func (f field) several(value json.RawMessage) (items []string) {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil {
		for _, item := range list {
			items = append(items, scalar(item))
		}
		return items
	}
	if whole := f.choice(scalar(value)); slices.Contains(f.Property.Options, option{whole}) {
		return []string{whole}
	}
	for _, item := range strings.FieldsFunc(scalar(value), func(r rune) bool { return r == ',' || r == '，' || r == '、' }) {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

var (
	grouped      = regexp.MustCompile(`^-?\d{1,3}(,\d{3})+(\.\d+)?$`)
	markdownLink = regexp.MustCompile(`^\[(.*)\]\((.+)\)$`)
)

// cell converts a plain value to what the column takes.
func (u *user) cell(f field, value json.RawMessage) (json.RawMessage, error) {
	s := strings.TrimSpace(scalar(value))
	if s == "" {
		return json.RawMessage("null"), nil
	}
	switch f.kind() {
	case "text", "phone", "location":
		if value[0] == '[' {
			return json.Marshal(strings.Join(f.several(value), ", "))
		}
		return json.Marshal(scalar(value))
	case "number":
		if grouped.MatchString(s) {
			s = strings.ReplaceAll(s, ",", "")
		}
		n, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return nil, fmt.Errorf("%q is not a number", s)
		}
		return json.Marshal(n)
	case "select":
		return json.Marshal(f.choice(s))
	case "date":
		at, _, err := u.parseTime(s)
		return strconv.AppendInt(nil, at.UnixMilli(), 10), err
	case "checkbox":
		i := slices.Index([]string{"false", "true", "no", "yes", "0", "1", "否", "是"}, strings.ToLower(s))
		if i < 0 {
			return nil, fmt.Errorf("%q is neither true nor false", s)
		}
		return json.Marshal(i%2 == 1)
	case "url":
		link := struct {
			Text string `json:"text"`
			Link string `json:"link"`
		}{s, s}
		if m := markdownLink.FindStringSubmatch(s); m != nil {
			link.Text, link.Link = m[1], m[2]
		}
		_ = json.Unmarshal(value, &link) // it may be given in this form already
		return json.Marshal(link)
	case "multi_select", "link", "person":
		return u.listCell(f, value)
	}
	return nil, errors.New("a field of the type " + f.kind() + " cannot be written")
}

func (u *user) listCell(f field, value json.RawMessage) (json.RawMessage, error) {
	items, err := u.filterValue(f, value)
	if err != nil || f.kind() != "person" {
		encoded, _ := json.Marshal(items) // strings always can be
		return encoded, err
	}
	people := make([]struct {
		ID string `json:"id"`
	}, len(items))
	for i, id := range items {
		people[i].ID = id
	}
	return json.Marshal(people)
}

// condition converts a test of a column. Dates are compared by the day, and only strictly.
func (u *user) condition(f field, operator string, value json.RawMessage) (condition, error) {
	if strings.HasSuffix(operator, "Empty") {
		return condition{f.Name, operator, []string{}}, nil
	}
	if !f.isDate() {
		items, err := u.filterValue(f, value)
		return condition{f.Name, operator, items}, err
	}
	at, _, err := u.parseTime(scalar(value))
	at = at.AddDate(0, 0, map[string]int{"isGreaterEqual": -1, "isLessEqual": 1}[operator])
	return condition{f.Name, strings.TrimSuffix(operator, "Equal"), []string{"ExactDate", millis(at)}}, err
}

// filterValue converts a plain value to what a condition on the column takes.
func (u *user) filterValue(f field, value json.RawMessage) (items []string, err error) {
	s := scalar(value)
	switch kind := f.kind(); {
	case s == "":
		return []string{}, nil
	case kind == "checkbox":
		ticked, err := u.cell(f, value)
		return []string{string(ticked)}, err
	case kind == "text" || kind == "number" || kind == "url" || kind == "phone":
		return []string{s}, nil
	}
	items = f.several(value)
	for i := 0; i < len(items) && err == nil; i++ {
		items[i] = f.choice(items[i])
		if f.kind() == "person" || strings.HasSuffix(f.kind(), "_by") {
			items[i], err = u.openID(items[i])
		}
	}
	return items, err
}

// show writes a cell as a person would.
func (u *user) show(f field, value json.RawMessage) string {
	if millis, err := strconv.ParseInt(string(value), 10, 64); err == nil && f.isDate() {
		return strings.TrimSuffix(u.formatTime(time.UnixMilli(millis)), " 00:00")
	}
	if f.kind() == "text" {
		return flatten(value, "")
	}
	return flatten(value, ", ")
}

// flatten takes the readable part out of the lists and objects that cells come as.
func flatten(value json.RawMessage, separator string) string {
	var (
		list   []json.RawMessage
		object struct {
			Text, Name, Link, ID string
			Address              string          `json:"full_address"`
			Records              json.RawMessage `json:"link_record_ids"`
			Value                json.RawMessage
		}
	)
	switch {
	case json.Unmarshal(value, &list) == nil:
		parts := make([]string, len(list))
		for i, item := range list {
			parts[i] = flatten(item, separator)
		}
		return strings.Join(parts, separator)
	case len(value) == 0 || json.Unmarshal(value, &object) != nil:
		return scalar(value)
	case object.Link != "" && object.Link != object.Text:
		return "[" + object.Text + "](" + object.Link + ")"
	}
	return cmp.Or(object.Text, object.Address, object.Name, object.ID, flatten(object.Value, separator), flatten(object.Records, separator))
}
