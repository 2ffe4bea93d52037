package money

import (
	"strings"
	"testing"
)

func TestSmallAmountsAreNotShownAsNothing(t *testing.T) {
	for dollars, want := range map[float64]string{0: "$0.00", 2: "$2.00", 0.1: "$0.10", 12.346: "$12.35", 0.00377: "$0.0038", 2e-8: "$0.00000002"} {
		if got := FromDollars(dollars).String(); got != want {
			t.Errorf("%v: got %s, want %s", dollars, got, want)
		}
	}
}

func TestEachListedModelHasOneSaneRow(t *testing.T) {
	if rows := strings.Count(tableText, "\n") - strings.Count(tableText, "\n#") - 1; rows != len(table()) {
		t.Errorf("%d rows give %d models", rows, len(table()))
	}
	for name, r := range table() {
		if r.CacheRead <= 0 || r.CacheRead > r.Input || r.CacheWrite < r.Input || r.Output <= 0 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestAModelIsListedOnlyUnderItsOwnNames(t *testing.T) {
	for name, want := range map[string]bool{"claude-sonnet-4-6": true, "anthropic/claude-sonnet-4.6": true, "gpt-4o-2024-08-06": true,
		"models/gemini-2.5-pro": true, "gpt-4o-turbo-max": false, "claude": false, "": false} {
		if _, got := Listed(name); got != want {
			t.Errorf("%q: listed is %v", name, got)
		}
	}
}
