package config

import (
	"slices"
	"strings"
)

// References returns the ${VAR}s in a value as a file has it.
func References(stored string) []string {
	return slices.DeleteFunc(variable.FindAllString(stored, -1), func(match string) bool { return match == "$${" })
}

// AsTyped returns a file's value as a person would type it.
func AsTyped(stored string) string { return strings.ReplaceAll(stored, "$${", "${") }

// AsStored escapes typed text so that it stays text, except for the references that are to be kept.
func AsStored(typed string, kept ...string) string {
	pieces := strings.Split(typed, "${")
	stored := pieces[0]
	for _, piece := range pieces[1:] {
		piece = "${" + piece
		isKept := slices.ContainsFunc(kept, func(reference string) bool { return strings.HasPrefix(piece, reference) })
		if !isKept || strings.HasSuffix(stored, "$") {
			stored += "$"
		}
		stored += piece
	}
	return stored
}
