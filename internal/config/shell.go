package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"
)

var (
	assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	exported   = regexp.MustCompile(`^export\s+`)
	remark     = regexp.MustCompile(`\s+#.*`)
)

// SplitCommand reads a command line as a shell does, with any NAME=value before it.
func SplitCommand(line string) (words []string, env map[string]string, err error) {
	words, err = shellquote.Split(line)
	if err != nil {
		return nil, nil, errors.New("the command line has a quote that is not closed, or ends in a backslash")
	}
	env = map[string]string{}
	for len(words) > 0 && assignment.MatchString(words[0]) {
		name, value, _ := strings.Cut(words[0], "=")
		env[name] = value
		words = words[1:]
	}
	if len(words) == 0 {
		return nil, nil, errors.New("the command line names no program")
	}
	return words, env, nil
}

// ReadVariables reads lines of a name, one of the separators and a value, as they stand in a shell's profile or among headers.
func ReadVariables(lines, separators string) (map[string]string, error) {
	values := map[string]string{}
	for i, line := range strings.Split(lines, "\n") {
		line = exported.ReplaceAllString(strings.TrimSpace(line), "")
		if line == "" || line[0] == '#' {
			continue
		}
		end := strings.IndexAny(line, separators)
		name := strings.TrimSpace(line[:max(end, 0)])
		if name == "" || strings.ContainsAny(name, " \t") {
			return nil, fmt.Errorf("line %d is not NAME=value", i+1)
		}
		value := strings.TrimSpace(line[end+1:])
		if strings.IndexAny(value, `"'`) == 0 {
			words, err := shellquote.Split(value)
			if err != nil || len(words) > 1 && !strings.HasPrefix(words[1], "#") {
				return nil, fmt.Errorf("the quotes on line %d do not enclose the value", i+1)
			}
			value = words[0]
		} else if line[end] == '=' {
			value = remark.ReplaceAllString(value, "")
		}
		values[name] = value
	}
	return values, nil
}
