package skillpack

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
)

// What one skill may hold.
const (
	maxSkillBytes = 32 << 20
	maxSkillFiles = 2000
)

// Contents are what a source holds.
type Contents struct {
	Packs []Pack
	// Skipped says what is wrong with the skills that are not among them.
	Skipped []string
}

// A Pack is one skill with its files.
type Pack struct {
	Manifest Manifest `json:"-"`
	Name     string
	Files    []File
	// LeftOut lists what is neither a file nor a link to one within the skill.
	LeftOut []string `json:"-"`
}

// A File has a path with slashes, within its skill.
type File struct {
	Path       string
	Data       []byte
	Executable bool
}

var scriptEndings = []string{".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1", ".bat", ".cmd", ".exe"}

// IsProgram reports whether the file looks like something to run.
func (f File) IsProgram() bool {
	return f.Executable || bytes.HasPrefix(f.Data, []byte("#!")) || slices.Contains(scriptEndings, strings.ToLower(path.Ext(f.Path)))
}

// isLitter reports whether a file was left by a tool, and is no part of a skill.
func isLitter(name string) bool {
	return slices.Contains([]string{".git", "__MACOSX", ".DS_Store", "__pycache__"}, name) || strings.HasPrefix(name, "._")
}

// readSkills searches a folder of a source, the shallowest first. title names a skill at the very top that has no name.
func readSkills(source, below, title string) (c Contents, err error) {
	root, err := os.OpenRoot(source)
	if err != nil {
		return c, err
	}
	defer root.Close()
	total := 0
	folders := []string{below}
	for i := 0; i < len(folders); i++ {
		entries, err := fs.ReadDir(root.FS(), folders[i])
		if err != nil {
			return c, err
		}
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ManifestName }) {
			total += c.add(root, folders[i], path.Base(path.Join(title, folders[i])))
			entries = nil // what is inside a skill belongs to it
		}
		for _, e := range entries {
			if e.IsDir() && !isLitter(e.Name()) && e.Name() != "node_modules" {
				folders = append(folders, path.Join(folders[i], e.Name()))
			}
		}
		if total > maxSourceBytes || len(folders) > maxSourceEntries {
			return c, fmt.Errorf("it holds over %s of skills or %d folders; give one skill's folder", text.Size(maxSourceBytes), maxSourceEntries)
		}
	}
	if len(c.Packs) == 0 {
		return c, errors.New(strings.Join(append([]string{"it holds no usable skill, which is a folder with a " + ManifestName}, c.Skipped...), "\n"))
	}
	return c, nil
}

// add reads one skill, or notes why it cannot, and returns its size.
func (c *Contents) add(root *os.Root, folder, title string) int {
	p, err := readPack(root, folder, title)
	if err == nil && slices.ContainsFunc(c.Packs, func(other Pack) bool { return strings.EqualFold(Slug(other.Name), Slug(p.Name)) }) {
		err = fmt.Errorf("another skill has the name %q", p.Name)
	}
	if err != nil {
		c.Skipped = append(c.Skipped, fmt.Sprintf("%s is skipped: %v", path.Join(folder, ManifestName), err))
		return 0
	}
	c.Packs = append(c.Packs, p)
	return p.Size()
}

// Size is the sum of the files' bytes.
func (p Pack) Size() (size int) {
	for _, f := range p.Files {
		size += len(f.Data)
	}
	return size
}

func readPack(source *os.Root, folder, title string) (p Pack, err error) {
	root, err := source.OpenRoot(folder)
	if err != nil {
		return p, err
	}
	defer root.Close()
	if err := p.readFiles(root); err != nil {
		return p, err
	}
	for _, f := range p.Files {
		if f.Path != ManifestName || len(f.Data) > MaxTextBytes {
			continue
		}
		if content, ok := Text(f.Data); ok {
			p.Manifest, err = Parse(content, title)
			p.Name = p.Manifest.Name
			return p, err
		}
	}
	return p, fmt.Errorf("it is not a text file of at most %s", text.Size(MaxTextBytes))
}

// readFiles takes a link to one of the skill's files as a copy of it.
func (p *Pack) readFiles(root *os.Root) error {
	var size int64
	return fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case e.IsDir() && name != "." && isLitter(e.Name()):
			return fs.SkipDir
		case e.IsDir() || isLitter(e.Name()):
			return nil
		}
		stat, err := root.Stat(name)
		if err != nil || !stat.Mode().IsRegular() {
			p.LeftOut = append(p.LeftOut, name)
			return nil
		}
		size += stat.Size()
		if size > maxSkillBytes || len(p.Files) == maxSkillFiles {
			return fmt.Errorf("a skill may hold %s in %d files; copy a larger one into the skills folder yourself", text.Size(maxSkillBytes), maxSkillFiles)
		}
		data, err := root.ReadFile(name)
		// A zip made on Windows has no modes.
		p.Files = append(p.Files, File{name, data, stat.Mode()&0o100 != 0 || bytes.HasPrefix(data, []byte("#!"))})
		return err
	})
}

// Install makes the pack the folder, whole or not at all, in place of any that is there.
// The work is done beside it under a name with a dot, where no skill is looked for.
func (p Pack) Install(folder string) error {
	scratch, err := os.MkdirTemp(filepath.Dir(folder), ".adding")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	fresh, old := filepath.Join(scratch, "new"), filepath.Join(scratch, "old")
	for _, f := range p.Files {
		if err := f.write(fresh); err != nil {
			return err
		}
	}
	if err := os.Rename(folder, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := durable.Rename(fresh, folder); err != nil {
		_ = os.Rename(old, folder) // there may have been none
		return err
	}
	return nil
}

func (f File) write(folder string) error {
	if !filepath.IsLocal(f.Path) {
		return fmt.Errorf("%q would be outside the skill's folder", f.Path)
	}
	name := filepath.Join(folder, f.Path)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if f.Executable {
		mode = 0o700
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(f.Data)
	return errors.Join(err, file.Sync(), file.Close())
}
