package web

import (
	"strings"
	"testing"
)

func TestProseKeepsWhatOnlyLooksLikeMarkup(t *testing.T) {
	const written = "https://code.example/pkg/__init__.py\n3**2 + 4**2\n$\\hat{p}_3 - q_{4}$\n\n1. a\n3. b\n6. c"
	var page strings.Builder
	if err := prose(written).Render(t.Context(), &page); err != nil {
		t.Fatal(err)
	}
	if want := `<div class="prose">` + written + "</div>"; page.String() != want {
		t.Errorf("got %q, want %q", page.String(), want)
	}
}
