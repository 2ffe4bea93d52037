// Package skills offers folders in the Agent Skills format to the model. Only
// their names and descriptions are in the prompt until one is used, and no tool
// can change them.
package skills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	manifest  = "SKILL.md"
	toolName  = "use_skill"
	maxSkills = 200
	// maxDepth and maxFolders bound the search for skills, which follows links.
	maxDepth     = 5
	maxFolders   = 2000
	maxFileBytes = 1 << 20
	// maxDescriptionBytes holds the format's 1,024 characters in Chinese too.
	maxDescriptionBytes = 3 << 10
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
}

// A Skill is one folder.
type Skill struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	folder      string
}

// A Library holds the skills as they were last read. It is safe for concurrent use.
type Library struct {
	options Options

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
	var skills []Skill
	_, folders := l.folders()
	problems := l.barren(folders)
	for _, name := range folders {
		skill, _, err := l.read(name)
		if err == nil && len(skills) == maxSkills {
			err = fmt.Errorf("the limit is %d skills", maxSkills)
		} else if err == nil && slices.ContainsFunc(skills, func(other Skill) bool { return slug(other.Name) == slug(skill.Name) }) {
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
	if !slices.Equal(skills, l.skills) {
		l.options.Logger.Info("skills loaded", "count", len(skills))
		l.options.Tools.Set("skills", toolcenter.Typed(toolcenter.Tool{Name: toolName, ReadOnly: true,
			Description: "Read a skill's instructions, or one of its files.",
			Offered:     func(c toolcenter.Caller) bool { return len(l.chosen(c)) > 0 }}, l.use))
	}
	l.skills = skills
	l.problems = problems
}

var (
	frontMatter = text.Pattern(`(?s)^\s*---[\pZ\t]*\n(.*?)\n---[\pZ\t]*(?:\n|$)`)
	notInSlug   = text.Pattern(`[^\pL\pN\pM_-]+`)
	// bareText is a value that people write unquoted although it has a colon.
	bareText = text.Pattern(`(?m)^(name:|description:)[ \t]+([^"'|>\s].*)$`)
)

// slug is a skill's name as a folder in the sandbox.
func slug(name string) string {
	return strings.Join(strings.Fields(notInSlug().ReplaceAllString(name, " ")), "-")
}

// file reads within one skill's folder, which may itself be a link.
func (l *Library) file(folder, name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(filepath.Join(l.options.Dir, folder))
	if err != nil {
		return "", errors.New("the skill has been removed")
	}
	data, err := workspace.Dir(filepath.Dir(resolved)).Read(filepath.Base(resolved), name, maxFileBytes)
	content, _, isText := text.FromBytes(data)
	if err != nil || !isText || document.IsFile(data) {
		return "", fmt.Errorf("it has no text file %s of at most %s", name, text.Size(maxFileBytes))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), nil
}

func (l *Library) read(folder string) (s Skill, body string, err error) {
	content, err := l.file(folder, manifest)
	if err != nil {
		return s, "", err
	}
	head := frontMatter().FindStringSubmatch(content)
	if head == nil {
		return s, "", errors.New(manifest + " must start with name and description between two lines of ---")
	}
	head[1] = strings.ReplaceAll(head[1], "\u00a0", " ") // as copied from a web page
	if err := yaml.Unmarshal([]byte(head[1]), &s); err != nil && yaml.Unmarshal([]byte(bareText().ReplaceAllString(head[1], "$1 >-\n  $2")), &s) != nil {
		return s, "", fmt.Errorf("the top of %s is not valid YAML: %w", manifest, err)
	}
	s.folder = folder
	s.Name = text.Line(cmp.Or(s.Name, filepath.Base(folder)), maxDescriptionBytes)
	s.Description = text.Line(s.Description, maxDescriptionBytes)
	if slug(s.Name) == "" || utf8.RuneCountInString(s.Name) > 64 || s.Description == "" {
		return s, "", errors.New("it needs a name of at most 64 characters, with a letter or digit among them, and a description")
	}
	return s, strings.TrimSpace(content[len(head[0]):]), nil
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
		mounts[mount+slug(s.Name)] = filepath.Join(l.options.Dir, s.folder)
	}
	return mounts
}

type input struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
}

func (l *Library) use(_ context.Context, call toolcenter.Call, in input) (result toolcenter.Result, err error) {
	skills := l.chosen(call.Caller)
	i := slices.IndexFunc(skills, func(s Skill) bool { return s.Name == in.Name })
	if i < 0 { // models write "Trip Costs" as trip-costs
		i = slices.IndexFunc(skills, func(s Skill) bool { return strings.EqualFold(slug(s.Name), slug(in.Name)) })
	}
	if i < 0 {
		return result, fmt.Errorf("there is no skill named %q", in.Name)
	}
	mounted := mount + slug(skills[i].Name)
	folder := filepath.Join(l.options.Dir, skills[i].folder)
	if in.File != "" {
		result.Text, err = l.file(skills[i].folder, strings.TrimPrefix(in.File, mounted+"/"))
		return result, err
	}
	var files []string
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, e fs.DirEntry, err error) error { // what cannot be read is not listed
		if err == nil && e.IsDir() && len(name) > 1 && strings.HasPrefix(e.Name(), ".") || len(files) == 100 {
			return fs.SkipDir
		} else if err == nil && !e.IsDir() && name != manifest {
			files = append(files, name)
		}
		return nil
	})
	_, result.Text, err = l.read(skills[i].folder)
	if len(files) > 0 {
		if l.options.Confined() {
			folder = mounted
		}
		result.Text += fmt.Sprintf("\n\n[Its files, which the shell finds in %s: %s]", folder, strings.Join(files, ", "))
	}
	return result, err
}
