package web

import (
	"context"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter/schedule"
)

// This file has the pages of a person's own notes and schedules.

const (
	notesShown    = 200
	notesSearched = 10_000
)

func (c *Console) notesPage(r request) (templ.Component, error) {
	notes, err := c.options.Store.Notes(r.caller.Person).Newest(r.Context(), notesSearched)
	terms := strings.Fields(strings.ToLower(r.field("q")))
	notes = slices.DeleteFunc(notes, func(n store.Note) bool {
		_, matches := text.Around(n.Text, terms)
		return !matches
	})
	return notesPage(r, notes[:min(len(notes), notesShown)], len(notes) > notesShown), err
}

func (c *Console) deleteNote(r request) (templ.Component, error) {
	_, err := c.options.Store.Notes(r.caller.Person).Delete(r.Context(), r.number("note"))
	return r.done("/notes", err)
}

func (c *Console) schedulesPage(r request) (templ.Component, error) {
	jobs, err := c.options.Schedules.Jobs(r.Context(), r.caller.Person)
	return schedulesPage(r, jobs), err
}

func (c *Console) changeSchedule(r request) (templ.Component, error) {
	_, err := c.options.Schedules.Command(r.Context(), r.caller, r.field("action")+" "+r.field("job"))
	return r.done("/schedules", err)
}

func timing(ctx context.Context, j schedule.Job) string {
	return strings.ReplaceAll(j.WhenIn(language(ctx)), "`", "")
}
