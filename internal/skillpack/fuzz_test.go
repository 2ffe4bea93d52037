package skillpack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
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

const (
	smallManifest = "---\nname: a\ndescription: b\n---\n"
	privateText   = "this lies beside the folder"
)

type entry struct {
	name, content string
	isLink        bool
}

func zipOf(entries ...entry) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, e := range entries {
		h := &zip.FileHeader{Name: e.name}
		if e.isLink {
			h.SetMode(fs.ModeSymlink)
		}
		if content, err := w.CreateHeader(h); err == nil {
			_, _ = content.Write([]byte(e.content)) // a folder takes none
		}
	}
	w.Close()
	return archive.Bytes()
}

func tarOf(entries ...entry) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		h := &tar.Header{Name: e.name, Size: int64(len(e.content))}
		if e.isLink {
			h = &tar.Header{Name: e.name, Typeflag: tar.TypeSymlink, Linkname: e.content}
		}
		if w.WriteHeader(h) == nil {
			_, _ = w.Write([]byte(e.content)) // a link takes none
		}
	}
	w.Close()
	return archive.Bytes()
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	_, _ = w.Write(data)
	w.Close()
	return packed.Bytes()
}

// An archive neither changes nor reveals what is beside its folder, and each skill that it yields can be installed.
// Checksums stop most changes to raw bytes, so sound archives are also built from two entries.
func FuzzArchive(f *testing.F) {
	manifest := entry{name: "a/" + ManifestName, content: smallManifest}
	f.Add(zipOf(manifest), "a/link", "../../private", "a/link")
	f.Add(tarOf(manifest), "a/up", "../..", "a/up/new")
	f.Add([]byte("PK"), "a/copy", ManifestName, `a\scripts\run.sh`)
	f.Fuzz(func(t *testing.T, raw []byte, link, target, file string) {
		if filepath.IsAbs(target) || strings.Count(link+target+file, "..") > 2 { // these could leave the test's own folder
			return
		}
		entries := []entry{manifest, {link, target, true}, {name: file, content: "text"}}
		for _, archive := range [][]byte{raw, gzipped(raw), zipOf(entries...), gzipped(tarOf(entries...))} {
			checkArchive(t, archive)
		}
	})
}

func checkArchive(t *testing.T, archive []byte) {
	beside := filepath.Join(t.TempDir(), "1", "2")
	into, private := filepath.Join(beside, "into"), filepath.Join(beside, "private")
	if err := os.MkdirAll(into, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(private, []byte(privateText), 0o600); err != nil {
		t.Fatal(err)
	}
	refusal := unpack(bytes.NewReader(archive), into)
	neighbours, _ := os.ReadDir(beside)
	if kept, _ := os.ReadFile(private); len(neighbours) != 2 || string(kept) != privateText {
		t.Fatalf("beside the folder are %v, and the file there holds %q", neighbours, kept)
	}
	if refusal != nil {
		return
	}
	contents, _ := readSkills(into, ".", "title") // it may hold none
	for _, p := range contents.Packs {
		for _, f := range p.Files {
			if !filepath.IsLocal(f.Path) || string(f.Data) == privateText {
				t.Fatalf("%q holds %q", f.Path, f.Data)
			}
		}
		if err := p.Install(filepath.Join(beside, "installed")); err != nil {
			t.Fatal(err)
		}
	}
}
