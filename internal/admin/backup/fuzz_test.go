package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// archiveWith returns a backup that holds a database, a link and a file, and then any further bytes.
func archiveWith(link, target, file string, rest []byte) []byte {
	var packed bytes.Buffer
	compressed, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	w := tar.NewWriter(compressed)
	for _, h := range []tar.Header{{Name: database}, {Typeflag: tar.TypeSymlink, Name: link, Linkname: target}, {Name: file}} {
		_ = w.WriteHeader(&h) // a name that tar cannot hold is left out
	}
	_, _ = compressed.Write(rest)
	compressed.Close()
	return packed.Bytes()
}

// A restore writes nothing beside its folder, and one that is refused leaves nothing at all.
func FuzzRestore(f *testing.F) {
	f.Add("workspaces/a/link", "notes.txt", "config/agent.json", []byte{})
	f.Add("workspaces/up", "../..", "workspaces/up/new", make([]byte, 1024))
	f.Add("config", "..", "../new", []byte("not a header"))
	f.Fuzz(func(t *testing.T, link, target, file string, rest []byte) {
		if filepath.IsAbs(target) || strings.Count(link+target+file, "..") > 3 { // these could leave the test's own folder
			return
		}
		beside := filepath.Join(t.TempDir(), "1", "2")
		dir := filepath.Join(beside, "data")
		lock := func() (func() error, error) { return func() error { return nil }, nil }
		refusal := Restore(bytes.NewReader(archiveWith(link, target, file, rest)), dir, lock)
		left, _ := os.ReadDir(beside)
		if refusal != nil && len(left) > 0 || len(left) > 1 {
			t.Fatalf("%v are left, after %v", left, refusal)
		}
		if stat, err := os.Lstat(filepath.Join(dir, database)); refusal == nil && (err != nil || !stat.Mode().IsRegular()) {
			t.Fatalf("it is restored without a database (%v)", err)
		}
	})
}
