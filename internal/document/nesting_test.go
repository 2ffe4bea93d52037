package document

import (
	"errors"
	"strings"
	"testing"
)

func TestMergedCellsInNestedTablesDoNotMultiply(t *testing.T) {
	const merged = `<w:tr><w:tc><w:tcPr><w:vMerge/></w:tcPr></w:tc></w:tr>`
	table := "<w:p>" + run("core") + "</w:p>"
	for range 20 {
		table = "<w:tbl><w:tr><w:tc>" + table + "</w:tc></w:tr>" + strings.Repeat(merged, 3) + "</w:tbl>"
	}
	body := "<w:tbl><w:tr>" + strings.Repeat("<w:tc>"+table+"</w:tc>", 500) + "</w:tr></w:tbl>"
	got, err := Read(t.Context(), Source{Data: wordFile(body).zipped(t)})
	if err != nil || !strings.Contains(got.Body, "core") {
		t.Errorf("got %.100q and %v", got.Body, err)
	}
}

func TestPagesThatNestDeeplyAreReadOrRefused(t *testing.T) {
	for _, opening := range []string{"<div>", "<b>", "<em><s>", "<ul><li>", "<blockquote>", "<a href=x><h1>", "<pre><code>", "<sup>",
		"<table><tr><td rowspan=9>", "<table><caption>", "<table><tr><td><math><tr><td>", "<dl><dd>", "<math><caption>"} {
		for _, depth := range []int{60, 2000} {
			got, err := Read(t.Context(), page(strings.Repeat(opening, depth)+"core"))
			if !errors.Is(err, errTooComplex) && !strings.Contains(got.Body, "core") {
				t.Errorf("%d of %s: got %.100q and %v", depth, opening, got.Body, err)
			}
		}
	}
}
