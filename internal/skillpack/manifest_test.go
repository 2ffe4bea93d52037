package skillpack

import "testing"

func TestNeedsAreReadInEachFormOfMetadata(t *testing.T) {
	for metadata, want := range map[string]string{
		`{"openclaw":{"requires":{"bins":["jq"],"env":["KEY"]},"os":["darwin"]}}`: "jq, KEY, darwin",
		`{"author":"x","clawdbot":{"requires":{"anyBins":["uv","pip"]}}}`:         "uv or pip",
		`'{"openclaw":{"requires":{"bins":["jq"]}}}'`:                             "jq",
		"\n  version: 2\n  openclaw:\n    requires:\n      bins: jq, curl":        "jq, curl",
		`{"openclaw":{"requires":["odd"]}}`:                                       "",
		"[a, b]":                                                                  "",
	} {
		m, err := Parse("---\nmetadata: "+metadata+"\n---\nDoes a thing.\n\nMore.", "thing")
		if err != nil || m.Needs.String() != want || m.Name != "thing" || m.Description != "Does a thing." {
			t.Errorf("%s: got %+v, %v; want the needs %q", metadata, m, err, want)
		}
	}
}

func TestADescriptionKeepsItsHashTags(t *testing.T) {
	for written, want := range map[string]string{
		"Post to #billing when asked": "Post to #billing when asked",
		"Post it # a comment":         "Post it",
		`"Post to #billing"`:          "Post to #billing",
	} {
		m, err := Parse("---\ndescription: "+written+"\nname: post\n---\n", "post")
		if err != nil || m.Description != want {
			t.Errorf("%s gave %q, %v", written, m.Description, err)
		}
	}
}
