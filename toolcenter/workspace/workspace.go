// Package workspace gives each conversation a folder, and the tools that work in it. It touches only those
// folders, and every path within one goes through an [os.Root], so no path, symlink or race leads out.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
)

// Mount is where a sandbox shows the workspace. Paths under it are accepted too.
const Mount = "/workspace"

// A Dir is the folder that holds the workspaces.
type Dir string

// Path returns a conversation's folder, creating it if need be.
func (d Dir) Path(conversation string) (string, error) {
	folder, err := d.folder(conversation)
	if err != nil {
		return "", err
	}
	return folder, os.MkdirAll(folder, 0o700)
}

func (d Dir) folder(conversation string) (string, error) {
	if !filepath.IsLocal(conversation) || filepath.Base(conversation) != conversation || conversation == "." {
		return "", fmt.Errorf("%q is not a conversation", conversation)
	}
	return filepath.Join(string(d), conversation), nil
}

// Remove deletes a conversation's folder.
func (d Dir) Remove(conversation string) error { return d.RemoveAll(conversation) }

// RemoveAll deletes several workspaces, with one sync for all.
func (d Dir) RemoveAll(conversations ...string) (err error) {
	for _, conversation := range conversations {
		err = errors.Join(err, d.unlink(conversation))
	}
	if syncing := durable.Sync(os.Open, string(d)); !errors.Is(syncing, fs.ErrNotExist) {
		return errors.Join(err, syncing)
	}
	return err
}

func (d Dir) unlink(conversation string) error {
	folder, err := d.folder(conversation)
	if err != nil {
		return err
	}
	// A shell command may have left folders that even their owner cannot enter.
	_ = filepath.WalkDir(folder, func(p string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = os.Chmod(p, 0o700)
		}
		return nil
	})
	return os.RemoveAll(folder)
}

// within runs do on a cleaned path in a conversation's root, and words its error.
func (d Dir) within(conversation, name string, do func(root *os.Root, name string) error) error {
	folder, err := d.Path(conversation)
	if err != nil {
		return explain(name, err)
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return explain(name, err)
	}
	defer root.Close()
	clean := path.Clean(filepath.ToSlash(name))
	if rest, ok := strings.CutPrefix(clean+"/", Mount+"/"); ok {
		clean = path.Clean(rest)
	}
	if !filepath.IsLocal(clean) {
		return outside(name)
	}
	return explain(name, do(root, clean))
}

func outside(name string) error {
	return fmt.Errorf("%q is outside the workspace; use a relative path inside it", name)
}

// explain rewords a file error without the host's paths.
func explain(name string, err error) error {
	var pathErr *fs.PathError
	switch {
	case !errors.As(err, &pathErr):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%q does not exist; list_files shows what does", name)
	case strings.Contains(err.Error(), "escapes from parent"):
		return outside(name)
	}
	return fmt.Errorf("%q: %w", name, pathErr.Err)
}

// openRegular refuses pipes and devices, on which a read could wait for ever.
func openRegular(root *os.Root, name string, flag int) (*os.File, error) {
	f, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if stat, err := f.Stat(); err != nil || !stat.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%q is not a regular file", name), f.Close())
	}
	return f, nil
}

func readAll(root *os.Root, name string, limit int) ([]byte, error) {
	f, err := openRegular(root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%q is over the limit of %s", name, text.Size(limit))
	}
	return data, err
}

// Read returns a file of at most limit bytes.
func (d Dir) Read(conversation, name string, limit int) (data []byte, err error) {
	err = d.within(conversation, name, func(root *os.Root, name string) error {
		data, err = readAll(root, name, limit)
		return err
	})
	return data, err
}

// Write replaces a file whole, creating its folders. A failure leaves the old content.
func (d Dir) Write(conversation, name string, data []byte) error {
	return d.within(conversation, name, func(root *os.Root, name string) error {
		mode, growth := fs.FileMode(0o600), int64(len(data))
		if stat, err := root.Stat(name); err == nil {
			if !stat.Mode().IsRegular() {
				return fmt.Errorf("%q is not a regular file", name)
			}
			mode = stat.Mode().Perm()
			growth -= stat.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := d.checkRoom(root, growth); err != nil {
			return err
		}
		temporary, err := create(root, path.Dir(name), ".writing", data)
		if err != nil {
			return err
		}
		if err := errors.Join(root.Chmod(temporary, mode), root.Rename(temporary, name)); err != nil {
			_ = root.Remove(temporary) // the first error matters more
			return err
		}
		return durable.Sync(root.Open, path.Dir(name))
	})
}

// Add saves a file from outside in a folder, under a safe form of its name
// that no other file has, and returns its path.
func (d Dir) Add(conversation, folder, name string, data []byte) (saved string, err error) {
	err = d.within(conversation, folder, func(root *os.Root, folder string) error {
		if err := d.checkRoom(root, int64(len(data))); err != nil {
			return err
		}
		saved, err = create(root, folder, safeName(name), data)
		if err != nil {
			return err
		}
		return durable.Sync(root.Open, folder)
	})
	return saved, err
}

func create(root *os.Root, folder, name string, data []byte) (string, error) {
	if err := root.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	ext := path.Ext(name)
	candidate := path.Join(folder, name)
	for n := 2; ; n++ {
		f, err := root.OpenFile(candidate, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			candidate = path.Join(folder, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, ext), n, ext))
			continue
		}
		if err != nil {
			return "", err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			_ = root.Remove(candidate) // the first error matters more
			return "", err
		}
		return candidate, nil
	}
}

func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	name = strings.Trim(name, ".-")
	ext := text.Head(path.Ext(name), 12)
	name = text.Head(strings.TrimSuffix(name, ext), 100) + ext
	if name == "" || !filepath.IsLocal(name) {
		return "file" + ext
	}
	return name
}
