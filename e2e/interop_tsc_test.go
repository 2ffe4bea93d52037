//go:build interop

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var typeError = regexp.MustCompile(`(?m)^traffic\.ts\((\d+),\d+\): (error .*(?:\n .*)*)`)

// typeErrors returns what tsc says against each line that it refuses. The preamble is one line, and may import any installed package.
func (w *world) typeErrors(preamble string, lines []string) map[string]string {
	w.Helper()
	w.must(os.Symlink(w.installed("node_modules"), filepath.Join(w.home, "node_modules")))
	w.must(os.WriteFile(filepath.Join(w.home, "traffic.ts"), []byte(preamble+"\n"+strings.Join(lines, "\n")), 0o600))
	out, err := w.node("typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck", "--pretty", "false",
		"--target", "es2022", "--module", "preserve", "--lib", "es2022", "traffic.ts")
	refused := map[string]string{}
	for _, match := range typeError.FindAllStringSubmatch(out, -1) {
		number, _ := strconv.Atoi(match[1])
		if number < 2 {
			w.Fatalf("tsc refuses the preamble: %s", match[2])
		}
		refused[lines[number-2]] += match[2] + "\n"
	}
	if err != nil && len(refused) == 0 {
		w.Fatalf("tsc: %v\n%s", err, out)
	}
	return refused
}
