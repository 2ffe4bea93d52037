package skills

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/skillpack"
	"github.com/parley/parley/toolcenter"
)

const maxListed = 100

// inlineCommand is one that Claude Code runs before its model reads the skill.
var inlineCommand = text.Pattern("(?m)(?:^|\\s)!`[^`\n]+`|^```!")

type input struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
}

func (l *Library) use(ctx context.Context, call toolcenter.Call, in input) (result toolcenter.Result, err error) {
	skills := l.chosen(call.Caller)
	i := slices.IndexFunc(skills, func(s Skill) bool { return s.Name == in.Name })
	if i < 0 { // models write "Trip Costs" as trip-costs
		i = slices.IndexFunc(skills, func(s Skill) bool { return strings.EqualFold(skillpack.Slug(s.Name), skillpack.Slug(in.Name)) })
	}
	if i < 0 {
		return result, fmt.Errorf("there is no skill named %q", in.Name)
	}
	s := skills[i]
	if in.File != "" {
		result.Text, err = l.fileOrList(s, in.File)
		return result, err
	}
	now, body, err := l.read(s.folder)
	if err != nil {
		return result, err
	}
	result.Text = l.notes(ctx, call.Caller, now, body) + l.expand(s, body)
	if files := l.fileList(s, "."); files != "" {
		result.Text += fmt.Sprintf("\n\n[Its files, which the shell finds in %s: %s]", l.place(s), files)
	}
	return result, nil
}

// place is where the shell finds a skill.
func (l *Library) place(s Skill) string {
	if l.options.Confined() {
		return mount + skillpack.Slug(s.Name)
	}
	return filepath.Join(l.options.Dir, s.folder)
}

// expand fills in the names by which OpenClaw's and Claude Code's skills know their folder.
func (l *Library) expand(s Skill, content string) string {
	place := l.place(s)
	return strings.NewReplacer("{baseDir}", place, "${CLAUDE_SKILL_DIR}", place, "$CLAUDE_SKILL_DIR", place,
		"${CLAUDE_PLUGIN_ROOT}/skills/"+s.Name+"/", place+"/").Replace(content)
}

func (l *Library) fileOrList(s Skill, name string) (string, error) {
	name = l.expand(s, name)
	for _, top := range []string{l.place(s), mount + skillpack.Slug(s.Name)} {
		name = strings.TrimPrefix(name, top+"/")
	}
	content, err := l.file(s.folder, name)
	if err == nil {
		return l.expand(s, content), nil
	}
	if files := l.fileList(s, name); files != "" {
		return files, nil
	}
	return "", err
}

// fileList names the files below one of a skill's folders, the shallowest first, and says if it is cut.
func (l *Library) fileList(s Skill, below string) string {
	root, err := os.OpenRoot(filepath.Join(l.options.Dir, s.folder))
	if err != nil {
		return ""
	}
	defer root.Close()
	below = filepath.ToSlash(filepath.Clean(below))
	var files []string
	_ = fs.WalkDir(root.FS(), below, func(name string, e fs.DirEntry, err error) error { // what cannot be read is not listed
		switch {
		case err != nil || name == below || name == manifest:
		case !e.IsDir():
			files = append(files, name)
		case strings.HasPrefix(e.Name(), ".") || e.Name() == "node_modules":
			return fs.SkipDir
		}
		return nil
	})
	slices.SortStableFunc(files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	if len(files) <= maxListed {
		return strings.Join(files, ", ")
	}
	return fmt.Sprintf("%s. The list is cut: %d more files are not shown. Give a folder as the file to list that one.",
		strings.Join(files[:maxListed], ", "), len(files)-maxListed)
}

// notes tell the model how its place differs from the one that the skill was written for.
func (l *Library) notes(ctx context.Context, c toolcenter.Caller, s Skill, body string) string {
	var notes []string
	variables := l.given(s, c.Role)
	if _, ok := l.options.Tools.Find(c, "shell"); !ok {
		if s.manifest.Needs.String() != "" {
			notes = append(notes, "It needs "+s.manifest.Needs.String()+", and you have no shell here.")
		}
	} else {
		absent, err := l.absent(ctx, s)
		if err != nil {
			notes = append(notes, "Its programs could not be checked: "+err.Error()+".")
		}
		if lacking := l.lacks(s, absent, variables); len(lacking) > 0 {
			notes = append(notes, "Missing here: "+strings.Join(lacking, ", ")+". If the task needs that, tell the user; only the operator can add it.")
		}
		if len(variables) > 0 {
			notes = append(notes, "Set in the shell, and not to be shown: "+strings.Join(slices.Sorted(maps.Keys(variables)), ", ")+".")
		}
	}
	if strings.Contains(body, "$ARGUMENTS") {
		notes = append(notes, "$ARGUMENTS stands for what the user asked for.")
	}
	if inlineCommand().MatchString(body) {
		notes = append(notes, "Commands marked with ! have not been run; run those you need with shell.")
	}
	if len(notes) == 0 {
		return ""
	}
	return "[" + strings.Join(notes, " ") + "]\n\n"
}
