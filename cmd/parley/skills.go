package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/skillpack"
)

func (c *cli) skillsCommand() *cobra.Command {
	var adding skillAdder
	add := c.changing("add SOURCE", "Install skills from a folder, a zip or tar.gz, or a git URL", adding.run)
	add.Flags().BoolVarP(&adding.yes, "yes", "y", false, "install without asking")
	add.Flags().BoolVar(&adding.replace, "replace", false, "replace installed skills of the same names")
	add.Flags().StringSliceVar(&adding.only, "only", nil, "install only the skills of these `names`")
	var asJSON bool
	list := c.reading("list", "List the skills, and what they lack", func(ctx context.Context, client *control.Client, _ []string) error {
		installed, err := admin.ListSkills.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		warn(installed.Problems)
		return printList(installed.Skills, asJSON, "NAME LACKS DESCRIPTION", func(s skillpack.Report) []string {
			return []string{harmless(s.Name), harmless(cmp.Or(strings.Join(s.Lacks, ", "), "-")), harmless(text.Line(s.Description, 80))}
		})
	})
	remove := c.changing("remove NAME", "Delete a skill's folder", func(ctx context.Context, client *control.Client, args []string) error {
		folder, err := admin.RemoveSkill.Call(ctx, client, args[0])
		if err == nil {
			hint("Removed %s.", harmless(folder))
		}
		return err
	})
	return group("skills", "Install, list and remove skills", add, jsonFlag(list, &asJSON), remove)
}

func warn(problems []string) {
	for _, problem := range problems {
		hint("Warning: %s", harmless(problem))
	}
}

// skillAdder holds the flags of `skills add`.
type skillAdder struct {
	yes, replace bool
	only         []string
}

func (a *skillAdder) run(ctx context.Context, client *control.Client, args []string) error {
	contents, err := skillpack.Load(ctx, args[0])
	if err != nil {
		return errors.New(harmless(err.Error()))
	}
	warn(contents.Skipped)
	packs, err := a.choose(contents.Packs)
	if err != nil {
		return err
	}
	installed, err := admin.ListSkills.Call(ctx, client, control.None{})
	if err != nil {
		return err
	}
	for _, p := range packs {
		if _, ok := installed.Find(p.Name); ok && !a.replace {
			return fmt.Errorf("%q is installed already; add --replace, or choose others with --only", p.Name)
		}
	}
	for _, p := range packs {
		fmt.Println(harmless(describePack(p)))
	}
	if err := a.confirm(ctx, len(packs)); err != nil {
		return err
	}
	for _, p := range packs {
		if _, err := admin.AddSkill.Call(ctx, client, admin.NewSkill{Pack: p, Replace: a.replace}); err != nil {
			return err
		}
	}
	return reportAdded(ctx, client, packs)
}

func (a *skillAdder) choose(packs []skillpack.Pack) ([]skillpack.Pack, error) {
	if len(a.only) == 0 {
		return packs, nil
	}
	var names []string
	for _, p := range packs {
		names = append(names, p.Name)
	}
	for _, name := range a.only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("it holds no skill named %q, only %q", name, names)
		}
	}
	return slices.DeleteFunc(packs, func(p skillpack.Pack) bool { return !slices.Contains(a.only, p.Name) }), nil
}

func (a *skillAdder) confirm(ctx context.Context, count int) error {
	if a.yes {
		return nil
	}
	hint("The model follows a skill's instructions and may run its scripts, so install only what you trust.")
	answer, err := prompter{ctx, bufio.NewReader(os.Stdin)}.read("Install "+text.Count(count, "skill")+"? [y/N]", false)
	switch {
	case errors.Is(err, errNoInput):
		return errors.New("nothing was installed, as there was no answer; in a script, add --yes")
	case err == nil && !slices.Contains([]string{"y", "yes", "是"}, strings.ToLower(answer)):
		return errors.New("nothing was installed")
	}
	return err
}

// describePack shows every script, and the first of the other files.
func describePack(p skillpack.Pack) string {
	const mostShown = 20
	lines := []string{p.Name + ": " + p.Manifest.Description, "  " + text.Count(len(p.Files), "file") + ", " + text.Size(p.Size())}
	if needs := p.Manifest.Needs.String(); needs != "" {
		lines = append(lines, "  needs "+needs)
	}
	others := 0
	for _, f := range p.Files {
		if f.IsProgram() {
			lines = append(lines, "    "+text.Line(f.Path, 200)+" (script)")
			continue
		}
		others++
		if others <= mostShown {
			lines = append(lines, "    "+text.Line(f.Path, 200))
		}
	}
	if others > mostShown {
		lines = append(lines, fmt.Sprintf("    ...the list is cut: %d more, none of them scripts", others-mostShown))
	}
	for _, name := range p.LeftOut {
		lines = append(lines, "  left out, as it is neither a file nor a link to one in the skill: "+text.Line(name, 200))
	}
	return strings.Join(lines, "\n")
}

func reportAdded(ctx context.Context, client *control.Client, packs []skillpack.Pack) error {
	installed, err := admin.ListSkills.Call(ctx, client, control.None{})
	if err != nil {
		return err
	}
	for _, p := range packs {
		skill, ok := installed.Find(p.Name)
		if !ok {
			err = errors.Join(err, fmt.Errorf("%q was copied but is not in use; `parley skills list` says why", p.Name))
			continue
		}
		fmt.Println(harmless("Installed " + skill.Name + " in " + skill.Folder + "."))
		if len(skill.Lacks) > 0 {
			fmt.Println(harmless("  It lacks " + strings.Join(skill.Lacks, ", ") + ". " + admin.HowToSupply))
		}
	}
	return err
}
