package config

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/parley/parley/data"
)

// Any content is taken, or refused under the file's name. What is taken means
// the same in UTF-16, and after an edit that is undone.
func FuzzConfig(f *testing.F) {
	for i, name := range Files {
		content, err := data.Defaults.ReadFile("defaults/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(i), content)
	}
	for i, seed := range []string{
		`{"web":{"port":"${NONE:-81}"},"telegram":[{"owners":[1,"2"],"chats":{"-1/2":{"respondTo":"all"}}}],"feishu":{"mode":"webhook","port":9,"encryptKey":"k"},}`,
		`{"models":{"main":{"provider":"anthropic","model":"m","apiKey":"${env:PORT}","extra":{"a":[1]}}},"limits":{"steps":"4"},"budgets":{"roles":{"guest":{"dailyTokens":1}}}} // end`,
		`{"policy":[{"tools":["a*"],"roles":"member","decision":"approve"}],/* c */"webFetch":{"allow":["10.0.0.0/8"]},"sandbox":{"mode":"none"}}`,
		`{"mcpServers":{"a b":{"command":"x","args":["$${"],"env":{"K":1},"alwaysLoad":true},"u":{"type":"sse","url":"http://localhost/sse"},"i":{"image":"i","port":80}}}`,
	} {
		f.Add(uint8(i), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		file := Files[int(which)%len(Files)]
		want, _, err := Config{}.With(file, content, testEnv)
		if err != nil {
			if !strings.Contains(err.Error(), file) {
				t.Fatalf("the refusal does not name the file: %v", err)
			}
			return
		}
		// Notes and the reasons for skipping name columns, which may move.
		same := func(how string, content []byte) {
			got := load(t, file, content)
			if got.MCP.Notes, got.MCP.Skipped = want.MCP.Notes, want.MCP.Skipped; !reflect.DeepEqual(got, want) {
				t.Fatalf("%s, %q gives %+v, not %+v", how, content, got, want)
			}
		}
		if plain := bytes.TrimPrefix(content, []byte("\ufeff")); len(plain) > 0 && utf8.Valid(plain) && !bytes.Contains(plain, []byte{0}) {
			wide := []byte("\xff\xfe")
			for _, unit := range utf16.Encode([]rune(string(plain))) {
				wide = append(wide, byte(unit), byte(unit>>8))
			}
			same("in UTF-16", wide)
		}
		const key = "a key of the test"
		doc := &Document{path: file}
		if doc.root, err = (&decoder{file: file}).parse(content); err != nil || doc.Get(key) != nil {
			return
		}
		if err := Set(doc, 1, key); err != nil || !doc.Remove(key) {
			t.Fatalf("the edit failed: %v", err)
		}
		same("after an edit", doc.root.Pack())
	})
}

// What is typed into a form is what is in force and what is shown again, and a value survives a shell's quotes.
func FuzzTypedValues(f *testing.F) {
	f.Add("a $${B} ${PORT:-1} $$ ${")
	f.Add("export A='x y' # remark\nB: \"c\"\nD=e #f")
	f.Add(`KEY=1 npx -y "a b" c\ d`)
	f.Fuzz(func(t *testing.T, typed string) {
		stored := AsStored(typed)
		inForce := (&decoder{env: testEnv}).expand(stored)
		if inForce != typed || AsTyped(stored) != typed || len(References(stored)) > 0 {
			t.Fatalf("it is stored as %q, and in force as %q", stored, inForce)
		}
		if words, _, err := SplitCommand(typed); err == nil && (len(words) == 0 || assignment.MatchString(words[0])) {
			t.Fatalf("the command is %q", words)
		}
		values, _ := ReadVariables(typed, "=:") // it may be refused
		for name, value := range values {
			line := "NAME='" + strings.ReplaceAll(value, "'", `'\''`) + "'"
			again, err := ReadVariables(line, "=")
			if name == "" || strings.ContainsAny(name, " \t\n=:") || again["NAME"] != value {
				t.Fatalf("%q is %q, and when quoted %q (%v)", name, value, again, err)
			}
		}
	})
}
