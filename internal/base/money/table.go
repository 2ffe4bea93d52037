package money

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/parley/parley/internal/base/text"
)

//go:generate go run ./maketable v0.52.86

//go:embed prices.txt
var tableText string

var table = sync.OnceValue(func() map[string]Rates {
	rates := map[string]Rates{}
	for line := range strings.Lines(tableText) {
		var name string
		var r Rates
		if _, err := fmt.Sscan(line, &name, &r.Input, &r.CacheRead, &r.CacheWrite, &r.Output); err == nil { // else it is a comment
			rates[plainName(name)] = r
		}
	}
	return rates
})

var snapshot = text.Pattern(`-(\d{4}-?\d\d-?\d\d|latest)$`)

// plainName leaves out what differs between a vendor's and a router's names for one model.
func plainName(model string) string {
	model = strings.ToLower(model[strings.LastIndexByte(model, '/')+1:])
	return snapshot().ReplaceAllString(strings.ReplaceAll(model, ".", "-"), "")
}

// Listed returns a model's rates from the bundled table.
func Listed(model string) (Rates, bool) {
	r, ok := table()[plainName(model)]
	return r, ok
}
