package config

import (
	"fmt"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// Skill is what the operator gives one skill.
type Skill struct {
	// Env is in the shell of those who have the skill and one of the Roles.
	Env   map[string]string `json:"env"`
	Roles []string          `json:"roles" oneof:"owner member guest"`
}

var variableName = text.Pattern(`^[A-Za-z_]\w*$`)

func (s *Skill) check([]string) (string, error) {
	if s.Roles == nil {
		s.Roles = []string{"owner"}
	}
	for name, value := range s.Env {
		if !variableName().MatchString(name) || strings.ContainsAny(value, "\x00\n") {
			return "env", fmt.Errorf("%q needs a name of letters, digits and _, and a value of one line", name)
		}
	}
	return "", nil
}
