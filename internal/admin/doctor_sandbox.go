package admin

import (
	"fmt"
	"strings"

	"github.com/parley/parley/internal/proc/sandbox"
)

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
