package config

import (
	"strings"
	"testing"
)

func TestNestingWithoutEndIsRefused(t *testing.T) {
	deep := strings.Repeat("[", 5000)
	for _, content := range []string{deep, `{"a": /* " */ ` + deep, "// \"\n" + deep, `{"a":"//","b":` + deep, strings.Repeat("[/*]*/", 5000)} {
		for _, file := range Files {
			if _, _, err := (Config{}).With(file, []byte(content), testEnv); err == nil || !strings.Contains(err.Error(), "nest deeper") {
				t.Errorf("%s with %.20q: got %v", file, content, err)
			}
		}
		if _, err := ReadEntries("pasted", []byte(content)); err == nil {
			t.Errorf("%.20q was taken as servers", content)
		}
	}
}
