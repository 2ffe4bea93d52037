package skills

import (
	"context"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/parley/parley/internal/skillpack"
	"github.com/parley/parley/toolcenter"
)

// given returns the variables that a skill has for a role. One with no value counts as not given.
func (l *Library) given(s Skill, role toolcenter.Role) map[string]string {
	if l.options.Variables == nil {
		return nil
	}
	variables := maps.Clone(l.options.Variables(s.Name, role))
	maps.DeleteFunc(variables, func(_, value string) bool { return value == "" })
	return variables
}

// Env returns the variables of the caller's skills, as NAME=value. Of two with one name, the first skill's is kept.
func (l *Library) Env(c toolcenter.Caller) (env []string) {
	variables := map[string]string{}
	for _, s := range slices.Backward(l.usable(c)) {
		maps.Copy(variables, l.given(s, c.Role))
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// absent returns those of the skills' programs that the shell lacks.
func (l *Library) absent(ctx context.Context, skills ...Skill) ([]string, error) {
	var programs []string
	for _, s := range skills {
		programs = slices.Concat(programs, s.manifest.Needs.Programs, s.manifest.Needs.AnyProgram)
	}
	if l.options.Missing == nil || len(programs) == 0 {
		return nil, nil
	}
	return l.options.Missing(ctx, programs)
}

// lacks words what a skill declares and does not have.
func (l *Library) lacks(s Skill, absent []string, variables map[string]string) (lacking []string) {
	needs := s.manifest.Needs
	for _, name := range needs.Programs {
		if slices.Contains(absent, name) {
			lacking = append(lacking, "the program "+name)
		}
	}
	if len(needs.AnyProgram) > 0 && !slices.ContainsFunc(needs.AnyProgram, func(name string) bool { return !slices.Contains(absent, name) }) {
		lacking = append(lacking, "the program "+strings.Join(needs.AnyProgram, " or "))
	}
	for _, name := range needs.Variables {
		if variables[name] == "" {
			lacking = append(lacking, "the variable "+name)
		}
	}
	if len(needs.Systems) > 0 && !slices.Contains(needs.Systems, l.system()) {
		lacking = append(lacking, "the system "+strings.Join(needs.Systems, " or "))
	}
	return lacking
}

// system is the shell's, as skills name it.
func (l *Library) system() string {
	if l.options.Confined() {
		return "linux"
	}
	return strings.Replace(runtime.GOOS, "windows", "win32", 1)
}

// Inspect reports on every skill. A variable counts if any role has it. With an error, programs went unchecked.
func (l *Library) Inspect(ctx context.Context) (reports []skillpack.Report, err error) {
	skills, _ := l.All()
	absent, err := l.absent(ctx, skills...)
	for _, s := range skills {
		variables := map[string]string{}
		for _, role := range []toolcenter.Role{toolcenter.Owner, toolcenter.Member, toolcenter.Guest} {
			maps.Copy(variables, l.given(s, role))
		}
		reports = append(reports, skillpack.Report{Name: s.Name, Description: s.Description,
			Folder: filepath.Join(l.options.Dir, s.folder), Lacks: l.lacks(s, absent, variables)})
	}
	return reports, err
}
