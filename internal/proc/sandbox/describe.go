package sandbox

import (
	"slices"
	"strings"
)

// Describe tells the model what its commands can reach and run. It changes only with the config or the machine.
func (s *Sandbox) Describe() string {
	line := "The shell has no network."
	if s.Mode() == None {
		line = "The shell runs on the server, with its network."
	} else if s.Config.Network {
		line = "The shell has a network."
	}
	has, known := s.Inventory()
	if !known {
		return line + " Its image may lack Python; check with command -v."
	}
	programs := slices.Clone(has.Programs)
	if i := slices.Index(programs, python.Name); i < 0 {
		programs = append(programs, "no Python")
	} else if len(has.Modules) > 0 {
		programs[i] += " (" + strings.Join(has.Modules, " ") + ")"
	}
	line += " It has " + strings.Join(programs, ", ") + "."
	switch {
	case !slices.Contains(has.Modules, "matplotlib"):
		return line
	case has.Font == "":
		return line + " No CJK font was found."
	}
	return line + " CJK font: " + has.Font + "."
}
