// Package skills offers folders in the Agent Skills format to the model. Only their names and descriptions
// are in the prompt until one is used, and no tool can change them. It creates and reads the skills folder,
// and runs nothing itself.
package skills

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/skillpack"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	manifest  = skillpack.ManifestName
	toolName  = "use_skill"
	maxSkills = 200
	// maxDepth and maxFolders bound the search for skills, which follows links.
	maxDepth   = 5
	maxFolders = 2000
	// mount is where a sandbox shows the skills.
	mount = "/skills/"
)

// Options configure a [Library].
type Options struct {
	Dir    string
	Tools  *toolcenter.Center
	Logger *slog.Logger
	// Chosen returns the patterns of an assistant's skills.
	Chosen func(assistant string) []string
	// Confined reports whether shell commands run in a sandbox.
	Confined func() bool
	// Missing, if set, returns those of some programs that the shell lacks.
	Missing func(ctx context.Context, programs []string) ([]string, error)
	// Variables, if set, returns what the operator gives a skill for people of a role.
	Variables func(skill string, role toolcenter.Role) map[string]string
}

// A Skill is one folder.
type Skill struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	folder      string
	manifest    *skillpack.Manifest
}

// A Library holds the skills as they were last read. It is safe for concurrent use.
type Library struct {
	options Options

	// reloading keeps an older reading from replacing a newer one.
	reloading sync.Mutex

	mu       sync.Mutex
	skills   []Skill
	problems []string
}

// Open reads the folder, creating it if need be.
func Open(o Options) (*Library, error) {
	l := &Library{options: o}
	err := os.MkdirAll(o.Dir, 0o700)
	l.Reload()
	return l, err
}

// subfolders lists the folders in one, by their paths in the library.
func (l *Library) subfolders(parent string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(l.options.Dir, parent)) // a folder that is gone holds no skills
	for _, e := range entries {
		name := filepath.Join(parent, e.Name())
		stat, err := os.Stat(filepath.Join(l.options.Dir, name))
		if err == nil && stat.IsDir() && !strings.HasPrefix(e.Name(), ".") && e.Name() != "node_modules" {
			names = append(names, name)
		}
	}
	return names
}

// folders returns the folders that it looked into, the shallowest first, and those of them that are skills.
// What is inside a skill belongs to it.
func (l *Library) folders() (visited, skills []string) {
	visited = l.subfolders("")
	for i := 0; i < len(visited); i++ {
		name := visited[i]
		if _, err := os.Lstat(filepath.Join(l.options.Dir, name, manifest)); err == nil {
			skills = append(skills, name)
		} else if strings.Count(name, string(filepath.Separator))+1 < maxDepth && len(visited) < maxFolders {
			visited = append(visited, l.subfolders(name)...)
		}
	}
	return visited, skills
}

// Paths lists the files whose change calls for a [Library.Reload].
func (l *Library) Paths() []string {
	paths := []string{filepath.Join(l.options.Dir, manifest)}
	visited, _ := l.folders()
	for _, name := range visited {
		paths = append(paths, filepath.Join(l.options.Dir, name, manifest))
	}
	return paths
}

// barren reports each top folder that leads to no skill.
func (l *Library) barren(skills []string) (problems []string) {
	for _, top := range l.subfolders("") {
		within := func(name string) bool { return name == top || strings.HasPrefix(name, top+string(filepath.Separator)) }
		if !slices.ContainsFunc(skills, within) {
			problems = append(problems, fmt.Sprintf("the skill in %s is skipped: no %s was found in it, at most %d folders deep",
				filepath.Join(l.options.Dir, top), manifest, maxDepth))
		}
	}
	return problems
}

// Reload reads every skill again. A bad one is reported and skipped.
func (l *Library) Reload() {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	var skills []Skill
	_, folders := l.folders()
	problems := l.barren(folders)
	for _, name := range folders {
		skill, _, err := l.read(name)
		if err == nil && len(skills) == maxSkills {
			err = fmt.Errorf("the limit is %d skills", maxSkills)
		} else if err == nil && slices.ContainsFunc(skills, func(other Skill) bool { return skillpack.Slug(other.Name) == skillpack.Slug(skill.Name) }) {
			err = fmt.Errorf("another skill has the name %q", skill.Name)
		}
		if err != nil {
			problems = append(problems, fmt.Sprintf("the skill in %s is skipped: %v", filepath.Join(l.options.Dir, name), err))
		} else {
			skills = append(skills, skill)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, problem := range problems {
		if !slices.Contains(l.problems, problem) {
			l.options.Logger.Warn(problem)
		}
	}
	if !reflect.DeepEqual(skills, l.skills) {
		l.options.Logger.Info("skills loaded", "count", len(skills))
		l.options.Tools.Set("skills", toolcenter.Typed(toolcenter.Tool{Name: toolName, ReadOnly: true,
			Description: "Read a skill's instructions, or one of its files.",
			Offered:     func(c toolcenter.Caller) bool { return len(l.chosen(c)) > 0 }}, l.use))
	}
	l.skills = skills
	l.problems = problems
}

// file reads within one skill's folder, which may itself be a link.
func (l *Library) file(folder, name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(filepath.Join(l.options.Dir, folder))
	if err != nil {
		return "", errors.New("the skill has been removed")
	}
	data, err := workspace.Dir(filepath.Dir(resolved)).Read(filepath.Base(resolved), name, skillpack.MaxTextBytes)
	content, isText := skillpack.Text(data)
	if err != nil || !isText {
		return "", fmt.Errorf("it has no text file %s of at most %s", name, text.Size(skillpack.MaxTextBytes))
	}
	return content, nil
}

func (l *Library) read(folder string) (s Skill, body string, err error) {
	content, err := l.file(folder, manifest)
	if err != nil {
		return s, "", err
	}
	m, err := skillpack.Parse(content, filepath.Base(folder))
	body, m.Body = m.Body, "" // it is read again at each use
	return Skill{Name: m.Name, Description: m.Description, folder: folder, manifest: &m}, body, err
}

// All returns the skills, and what is wrong with the folders that are not among them.
func (l *Library) All() (skills []Skill, problems []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.skills), l.problems
}

func (l *Library) chosen(c toolcenter.Caller) []Skill {
	skills, _ := l.All()
	return slices.DeleteFunc(skills, func(s Skill) bool { return !text.MatchAny(l.options.Chosen(c.Assistant), s.Name) })
}

// usable returns the caller's skills, or none if they may not have the tool.
func (l *Library) usable(c toolcenter.Caller) []Skill {
	if skills := l.chosen(c); len(skills) > 0 {
		if _, ok := l.options.Tools.Find(c, toolName); ok {
			return skills
		}
	}
	return nil
}

// Instructions lists the caller's skills for the system prompt.
func (l *Library) Instructions(c toolcenter.Caller) (list string) {
	for _, s := range l.usable(c) {
		list += "\n- " + s.Name + ": " + s.Description
		if s.manifest.OnRequest {
			list += " (Only if the user asks for it by name.)"
		}
	}
	if list == "" {
		return ""
	}
	return "Skills. When one fits the task, read it first with " + toolName + ":" + list
}

// Mounts maps the places where a sandbox shows the caller's skills to their folders.
func (l *Library) Mounts(c toolcenter.Caller) map[string]string {
	mounts := map[string]string{}
	for _, s := range l.usable(c) {
		mounts[mount+skillpack.Slug(s.Name)] = filepath.Join(l.options.Dir, s.folder)
	}
	return mounts
}
