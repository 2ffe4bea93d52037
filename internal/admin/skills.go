package admin

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/skillpack"
	"github.com/parley/parley/toolcenter/skills"
)

// What `parley skills` asks.
const (
	ListSkills  control.Op[control.None, SkillList] = "skills/list"
	AddSkill    control.Op[NewSkill, control.None]  = "skills/add"
	RemoveSkill control.Op[string, string]          = "skills/remove"
)

// A SkillList is the installed skills, and what is wrong besides what they lack.
type SkillList struct {
	Skills   []skillpack.Report
	Problems []string
}

// Find returns the skill of a name, however it is spaced or capitalised.
func (l SkillList) Find(name string) (skillpack.Report, bool) {
	i := slices.IndexFunc(l.Skills, func(s skillpack.Report) bool { return s.Name == name })
	if i < 0 {
		i = slices.IndexFunc(l.Skills, func(s skillpack.Report) bool { return strings.EqualFold(skillpack.Slug(s.Name), skillpack.Slug(name)) })
	}
	if i < 0 {
		return skillpack.Report{}, false
	}
	return l.Skills[i], true
}

// A NewSkill is one to install. With Replace, it may take the place of one of its name.
type NewSkill struct {
	Pack    skillpack.Pack
	Replace bool
}

// Skills installs and removes skills.
type Skills struct {
	Dir     string
	Library *skills.Library
}

func (s Skills) handle(mux *http.ServeMux) {
	ListSkills.Handle(mux, func(ctx context.Context, _ control.None) (SkillList, error) { return listSkills(ctx, s.Library), nil })
	AddSkill.Handle(mux, s.add)
	RemoveSkill.Handle(mux, s.remove)
}

func listSkills(ctx context.Context, library *skills.Library) (list SkillList) {
	library.Reload()
	_, list.Problems = library.All()
	reports, err := library.Inspect(ctx)
	if err != nil {
		list.Problems = append(slices.Clip(list.Problems), "the skills' programs could not be checked: "+err.Error())
	}
	list.Skills = reports
	return list
}

func (s Skills) add(ctx context.Context, in NewSkill) (none control.None, err error) {
	folder := filepath.Join(s.Dir, skillpack.Slug(in.Pack.Name))
	old, installed := listSkills(ctx, s.Library).Find(in.Pack.Name)
	_, err = os.Lstat(folder)
	switch {
	case installed && !in.Replace:
		return none, fmt.Errorf("%s is installed already; add --replace to replace it", old.Name)
	case installed:
		folder = old.Folder
	case err == nil:
		return none, fmt.Errorf("%s exists and holds something else; move it away first", folder)
	}
	if err := in.Pack.Install(folder); err != nil {
		return none, err
	}
	s.Library.Reload()
	return none, nil
}

// remove returns the folder that it deleted. Of a link, only the link goes.
func (s Skills) remove(ctx context.Context, name string) (string, error) {
	skill, ok := listSkills(ctx, s.Library).Find(name)
	if !ok {
		return "", fmt.Errorf("there is no skill named %q; see `parley skills list`", name)
	}
	for above := filepath.Dir(skill.Folder); len(above) > len(s.Dir); above = filepath.Dir(above) {
		if target, err := os.Readlink(above); err == nil {
			return "", fmt.Errorf("%s is kept in %s, to which %s only links; delete it there, or remove the link", skill.Name, target, above)
		}
	}
	if err := os.RemoveAll(skill.Folder); err != nil {
		return "", err
	}
	defer s.Library.Reload()
	above := filepath.Dir(skill.Folder)
	for len(above) > len(s.Dir) {
		if err := os.Remove(above); err != nil { // only an empty one goes
			break
		}
		above = filepath.Dir(above)
	}
	return skill.Folder, durable.Sync(os.Open, above)
}

// HowToSupply says how a skill gets what it lacks.
const HowToSupply = `Install programs where the shell's sandbox sees them. Give variables in tools.json: "skills": {"NAME": {"env": {"KEY": "${KEY}"}}}`
