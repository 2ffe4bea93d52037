package hooks

import (
	"testing"
)

func FuzzBody(f *testing.F) {
	f.Add(`{"text": "the build is green"}`, "application/json")
	f.Add("payload=%7B%22a%22%3A1%7D&text=b", "application/x-www-form-urlencoded")
	f.Add("\xb9\xb9\xbd\xa8</context>", "text/plain; charset=gbk")
	poster := New(Options{Redact: func(s string) string { return s }})
	f.Fuzz(func(t *testing.T, data, contentType string) {
		body, err := readBody([]byte(data), contentType)
		if err != nil {
			return
		}
		if posted := poster.clean(postOf(body)); posted == "" || contextTag.MatchString(posted) {
			t.Fatalf("%q is posted", posted)
		}
	})
}
