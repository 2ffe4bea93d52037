package web

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/config"
)

type botCard struct {
	entry
	connectorRow
	platform platforms.Row
}

// botRows has a row for each of a platform's entries, the empty one of the default file too.
func (c *Console) botRows(doc *config.Document, platform config.Platform) (rows []connectorRow) {
	settings := c.options.Admin.Config().Connectors
	isList := bytes.HasPrefix(doc.Get(platform.Name), []byte("["))
	for _, name := range settings.Listed {
		account, ours := strings.CutPrefix(name, platform.Name+":")
		if !ours {
			continue
		}
		row := c.connectorRow(platform.Title, name, platform.Name)
		if settings.Rules[name].Problem == "" {
			row.account = account
		}
		if isList {
			row.path = append(row.path, strconv.Itoa(len(rows)))
			row.account = cmp.Or(row.account, "#"+strconv.Itoa(len(rows)+1))
		}
		rows = append(rows, row)
	}
	return rows
}

// blank reports whether a row is only the place where a first bot would go.
func (row connectorRow) blank() bool { return row.account == "" && !row.on }

func (c *Console) botCards(doc *config.Document) (cards []botCard) {
	for _, platform := range platforms.Table {
		for _, row := range c.botRows(doc, platform.Platform) {
			if !row.blank() {
				cards = append(cards, botCard{entry{doc, row.path}, row, platform})
			}
		}
	}
	return cards
}

func (c *Console) botsPage(r request) (templ.Component, error) {
	doc, _ := c.options.Admin.Document(config.ConnectorsFile) // the page says what is wrong with it
	var blanks []botCard
	for _, platform := range platforms.Table {
		blanks = append(blanks, botCard{entry: entry{doc, []string{platform.Name, "new"}}, platform: platform})
	}
	assistants := slices.Sorted(maps.Keys(c.options.Admin.Config().Agent.Assistants))
	return botsPage(r, c.botCards(doc), blanks, assistants, c.options.Operations.ConfigProblem(config.ConnectorsFile)), nil
}

func (c *Console) changeBot(r request) (templ.Component, error) {
	platform, err := platforms.Named(r.field("platform"))
	if err != nil {
		return nil, err
	}
	if r.field("action") == "remove" {
		return r.done("/bots", c.options.Admin.Edit(config.ConnectorsFile, "", func(doc *config.Document) error { return c.removeBot(r, doc, platform) }))
	}
	change := func(doc *config.Document) (entry, error) { return c.takeBot(r, doc, platform) }
	changed, err := c.rehearse(config.ConnectorsFile, func(doc *config.Document) (entry, error) {
		e, err := change(doc)
		doc.Remove(e.at("enabled")...) // one that is off can be checked too
		return e, err
	})
	if err != nil {
		return nil, err
	}
	report, err := c.options.Operations.TryBot(r.Context(), platform.Name, changed)
	if r.field("action") == "test" {
		if err != nil {
			return nil, err
		}
		return r.report(botReport(report))
	}
	if err := r.unchecked(err); err != nil {
		return nil, err
	}
	return r.done("/bots", c.perform(config.ConnectorsFile, change))
}

// botEntry finds the entry that a form is about, or makes room for a new one.
func (c *Console) botEntry(r request, doc *config.Document, platform platforms.Row) (entry, error) {
	rows := c.botRows(doc, platform.Platform)
	if !r.Form.Has("new") {
		e := entry{doc, strings.Split(r.field("path"), "/")}
		if !slices.ContainsFunc(rows, func(row connectorRow) bool { return slices.Equal(row.path, e.path) }) {
			return e, config.ErrChanged
		}
		return e, e.checkVersion(r)
	}
	e := entry{doc, []string{platform.Name}}
	if len(rows) == 1 && rows[0].blank() {
		doc.Remove(e.at("enabled")...)
		return e, nil
	}
	if !e.exists() { // the environment's bot becomes the list's first
		if err := config.Set(doc, struct{}{}, e.path...); err != nil {
			return e, err
		}
	}
	e.path = doc.Append(e.path...)
	return e, nil
}

func (c *Console) takeBot(r request, doc *config.Document, platform platforms.Row) (entry, error) {
	e, err := c.botEntry(r, doc, platform)
	if err != nil {
		return e, err
	}
	for _, field := range platform.Setup.Fields {
		if field.Secret {
			err = errors.Join(err, e.takeUnseen(r, field.Key))
		} else {
			err = errors.Join(err, e.takeAddress(r, field.Key))
		}
	}
	for _, key := range []string{"owners", "allowFrom", "chatIds"} {
		err = errors.Join(err, e.setList(key, r.list(key)))
	}
	return e, errors.Join(err, e.take(r, "assistant"))
}

func (c *Console) removeBot(r request, doc *config.Document, platform platforms.Row) error {
	e, err := c.botEntry(r, doc, platform)
	if err != nil {
		return err
	}
	if len(e.path) > 1 {
		doc.Remove(e.path...)
		return nil
	}
	// With no section at all, the environment would bring the bot back.
	return config.Set(doc, []struct{}{}, e.path...)
}
