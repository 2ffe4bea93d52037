package admin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/skillpack"
)

func (c checkup) checkKnowledge() {
	const name = "handbook"
	files, settled := c.Knowledge.Check(c.ctx)
	problems := c.Knowledge.Problems(c.ctx)
	for _, problem := range problems {
		c.report(Check{name, CheckWarn, problem, "Mend or remove the file; the others are searched."})
	}
	for _, assistant := range slices.Sorted(maps.Keys(c.settings.Agent.Assistants)) {
		for _, pattern := range c.Knowledge.Unmatched(assistant) {
			c.report(Check{name, CheckWarn, fmt.Sprintf("agent.json: assistant %s: the knowledge pattern %q matches nothing", assistant, pattern),
				"Name a folder or file as it is spelt in " + c.path("knowledge")})
		}
	}
	switch {
	case !settled:
		c.report(Check{name, CheckWarn, "the index is not up to date", "Wait, or see the log for the cause."})
	case files > 0 && len(problems) == 0:
		c.report(Check{name, CheckOK, text.Count(files, "file"), ""})
	}
}

func (c checkup) checkServers() {
	for _, listed := range c.Servers.List("") {
		if listed.State == "disabled" {
			continue
		}
		status, err := c.Servers.Test(c.ctx, listed.Name)
		if err == nil && status.Error != "" {
			err = errors.New(strings.TrimSpace(status.Error + "\n" + text.Tail(status.Stderr, 500)))
		}
		detail := text.Count(status.ToolCount, "tool")
		if status.PerPerson {
			detail = "it uses each person's own account, so its tools were not read"
		}
		c.judge("MCP server "+listed.Name, detail, err,
			fmt.Sprintf("Mend that, or its entry in mcp.json, and try it with: parley mcp test %q", listed.Name))
	}
}

func (c checkup) checkConfinement() {
	box := c.Sandbox()
	switch {
	case box.Config.Mode == sandbox.None:
		c.report(Check{"sandbox", CheckWarn, "it is switched off, so only owners have the shell", `To give members one, set the sandbox mode to "auto" in tools.json.`})
	case box.Mode() == sandbox.None:
		c.report(Check{"sandbox", CheckWarn, "there is none, so only owners have the shell: " + box.WhyNotBubblewrap().Error(),
			`Mend that, or set the sandbox mode to "docker" in tools.json. If Parley is itself in a container, see docs/operations.md.`})
	default:
		c.judge("sandbox", box.Mode(), box.Check(c.ctx), "Install what it needs, or choose another sandbox mode in tools.json.")
	}
	needed := box.Mode() == sandbox.Docker
	for _, s := range c.settings.MCP.Servers {
		needed = needed || s.Enabled && s.Image != ""
	}
	if !needed {
		c.report(Check{"docker", CheckOK, "not needed", ""})
		return
	}
	version, err := c.Engine.Version(c.ctx)
	c.judge("docker", "engine "+version, err, "Docker or Podman must be installed and running, and Parley's user must reach its socket.")
}

// checkMaking says what the shell lacks to make charts and documents.
func (c checkup) checkMaking() {
	const name = "charts and documents"
	box := c.Sandbox()
	if box.Check(c.ctx) != nil {
		return // checkConfinement has said so
	}
	lacking, err := box.Lacks(c.ctx)
	switch {
	case err != nil:
		c.report(Check{name, CheckWarn, "the shell's programs could not be tried: " + err.Error(), howToGet(box, nil)})
	case len(lacking) == 0:
		c.report(Check{name, CheckOK, "the shell has Python, its plotting and Office libraries, and a CJK font", ""})
	default:
		var names []string
		for _, part := range lacking {
			names = append(names, part.Name)
		}
		c.report(Check{name, CheckWarn, "the shell lacks " + strings.Join(names, ", "), howToGet(box, lacking)})
	}
}

func howToGet(box *sandbox.Sandbox, lacking []sandbox.Part) string {
	image := fmt.Sprintf(`run "docker build -t %s deploy/sandbox" in Parley's source, and set the sandbox's "mode" to "docker" and its "image" to %[1]q in tools.json.`, sandbox.ShippedImage)
	if box.Mode() == sandbox.Docker || len(lacking) == 0 {
		return "For an image with all of it, " + image
	}
	command := "apt install"
	for _, part := range lacking {
		command += " " + part.Debian
	}
	return fmt.Sprintf("On Debian or Ubuntu, run %q as root. Or %s", command, image)
}

// checkSkills reports what the skills declare and lack. checkConfig has reported those that are skipped.
func (c checkup) checkSkills() {
	reports, err := c.Skills.Inspect(c.ctx)
	if err != nil {
		c.report(Check{"skills", CheckWarn, "their programs could not be checked: " + err.Error(), "Mend the sandbox."})
	}
	for _, s := range reports {
		if len(s.Lacks) > 0 {
			c.report(Check{"skill " + s.Name, CheckWarn, "it lacks " + strings.Join(s.Lacks, ", "), HowToSupply})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.settings.Tools.Skills)) {
		if !slices.ContainsFunc(reports, func(s skillpack.Report) bool { return s.Name == name }) {
			c.report(Check{"skill " + name, CheckWarn, "tools.json gives it variables, but no skill has that name", "Use a name from: parley skills list"})
		}
	}
}
