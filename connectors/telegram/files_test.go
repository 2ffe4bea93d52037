package telegram

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyTheBotsFolderIsRead(t *testing.T) {
	const token = "1:secret"
	dir := t.TempDir()
	for name, content := range map[string]string{token + "/documents/a": "colon", "1~secret/documents/b": "tilde", "2:other/a": "other", "private": "private"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(dir+"/private", dir+"/"+token+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ filesDir, path, want string }{
		{"", dir + "/" + token + "/documents/a", "colon"},
		{"", dir + "/1~secret/documents/b", "tilde"},
		{dir, "/in/a/container/" + token + "/documents/a", "colon"},
		{dir, "documents/b", "tilde"},
		{"", "documents/a", ""},
		{"", dir + "/private", ""},
		{dir, dir + "/2:other/a", ""},
		{dir, "../private", ""},
		{"", dir + "/" + token + "/../private", ""},
		{"", dir + "/" + token + "/link", ""},
	} {
		var got []byte
		f, err := New(Options{Token: token, FilesDir: c.filesDir}).openOnDisk(c.path)
		if err == nil {
			got, err = io.ReadAll(f)
			f.Close()
		}
		if string(got) != c.want || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s with filesDir %q: got %q and %v, want %q", c.path, c.filesDir, got, err, c.want)
		}
	}
}
