package web

import (
	"cmp"
	"strings"

	"github.com/a-h/templ"
)

// changing puts in the audit what a form does to a config file. Only the entry's name is recorded, and no value.
func (c *Console) changing(file string, h handler) handler {
	return func(r request) (templ.Component, error) {
		before := c.version(file)
		page, err := h(r)
		if c.version(file) != before && r.field("action") != "test" {
			c.options.Store.RecordAct(r.Context(), "config change", file, strings.TrimPrefix(r.URL.Path, "/"), r.field("action"),
				cmp.Or(r.field("name"), r.field("path"), r.field("platform")))
		}
		return page, err
	}
}
