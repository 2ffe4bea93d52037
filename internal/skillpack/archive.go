package skillpack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// What a whole source may hold.
const (
	maxSourceBytes   = 256 << 20
	maxSourceEntries = 20_000
)

var errSourceTooBig = fmt.Errorf("it holds over %s or %d files; unpack it yourself, and give one skill's folder", text.Size(maxSourceBytes), maxSourceEntries)

// An unpacker writes an archive's entries below one folder, and nowhere else.
type unpacker struct {
	root           *os.Root
	bytes, entries int64
}

// unpack tells zip from tar.gz by content.
func unpack(archive io.Reader, into string) error {
	data, err := io.ReadAll(io.LimitReader(archive, maxSourceBytes+1))
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root}
	switch {
	case len(data) > maxSourceBytes:
		err = errSourceTooBig
	case bytes.HasPrefix(data, []byte("PK")):
		err = u.zip(data)
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		err = u.tarGz(data)
	default:
		err = errors.New("it is neither zip nor tar.gz; for a single skill, give its folder")
	}
	if err != nil {
		return fmt.Errorf("the archive cannot be used: %w", err)
	}
	return nil
}

func (u *unpacker) zip(data []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, f := range archive.File {
		content, err := f.Open()
		if err != nil {
			return err
		}
		name, _, _ := text.FromBytes([]byte(f.Name)) // Windows writes its own code page
		if err := errors.Join(u.add(name, f.Mode(), content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) tarGz(data []byte) error {
	stream, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	archive := tar.NewReader(io.LimitReader(stream, 2*maxSourceBytes))
	for {
		h, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case h.Typeflag == tar.TypeSymlink:
			err = u.add(h.Name, fs.ModeSymlink, strings.NewReader(h.Linkname))
		case h.Typeflag == tar.TypeLink: // its target is named from the archive's top
			target, _ := filepath.Rel(path.Dir(h.Name), h.Linkname) // "" is refused
			err = u.add(h.Name, fs.ModeSymlink, strings.NewReader(target))
		case h.Typeflag != tar.TypeXGlobalHeader:
			err = u.add(h.Name, h.FileInfo().Mode(), archive)
		}
		if err != nil {
			return err
		}
	}
}

// add writes one entry. A link's content is its target, which the root never follows out.
func (u *unpacker) add(entry string, mode fs.FileMode, content io.Reader) error {
	entry = strings.ReplaceAll(entry, `\`, "/")
	name := path.Clean(entry)
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q would be outside its folder; get a sound copy from its author", entry)
	}
	data, err := io.ReadAll(io.LimitReader(content, maxSourceBytes-u.bytes+1))
	u.bytes += int64(len(data))
	u.entries++
	switch {
	case err != nil:
		return err
	case u.bytes > maxSourceBytes || u.entries > maxSourceEntries:
		return errSourceTooBig
	case mode.IsDir() || strings.HasSuffix(entry, "/"):
		return nil
	}
	if err := u.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	if mode&fs.ModeSymlink != 0 {
		return u.root.Symlink(string(data), name)
	}
	return u.root.WriteFile(name, data, 0o600|mode&0o100)
}
