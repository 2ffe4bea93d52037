package skillpack

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzManifest(f *testing.F) {
	f.Add("---\nname: weather\ndescription: Use when: it rains\nmetadata: {\"openclaw\": {\"requires\": {\"bins\": [curl]}, \"os\": linux}}\n---\nAsk the sky.")
	f.Fuzz(func(t *testing.T, content string) {
		m, err := Parse(content, "folder")
		if folder := Slug(m.Name); err == nil && (!filepath.IsLocal(folder) || strings.ContainsAny(m.Name+m.Description, "\r\n")) {
			t.Fatalf("got %+v, for the folder %q", m, folder)
		}
	})
}
