// Maketable writes prices.txt from the data of a version of Catwalk:
//
//	go run ./maketable VERSION
package main

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const source = "charm.land/catwalk"

// vendors are those that sell their own models.
var vendors = []string{"anthropic", "openai", "gemini", "deepseek", "xai", "moonshot", "zhipu", "minimax", "alibaba-singapore"}

type model struct {
	ID        string  `json:"id"`
	Input     float64 `json:"cost_per_1m_in"`
	Output    float64 `json:"cost_per_1m_out"`
	InCached  float64 `json:"cost_per_1m_in_cached"`
	OutCached float64 `json:"cost_per_1m_out_cached"`
}

// cacheRates tells reads from writes by their size, since the vendors' files use the two columns differently.
func (m model) cacheRates() (read, write float64) {
	read = m.Input
	for _, rate := range []float64{m.InCached, m.OutCached} {
		read = min(read, cmp.Or(rate, read))
	}
	return read, max(m.Input, m.InCached)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: maketable VERSION")
	}
	if err := writeTable(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writeTable(version string) error {
	download := exec.Command("go", "mod", "download", "-json", source+"@"+version)
	download.Dir = os.TempDir() // outside our module, which does not depend on it
	// The command fails if the module needs a newer Go to compile, but its data has come by then.
	answer, failure := download.Output()
	var module struct{ Zip, Info, Version string }
	if json.Unmarshal(answer, &module) != nil || module.Zip == "" {
		return errors.Join(failure, errors.New(string(answer)))
	}
	archive, err := zip.OpenReader(module.Zip)
	if err != nil {
		return err
	}
	defer archive.Close()
	root := source + "@" + module.Version
	var info struct{ Time time.Time }
	licence, err := fs.ReadFile(archive, root+"/LICENSE")
	if err := errors.Join(err, readJSON(os.DirFS(filepath.Dir(module.Info)), filepath.Base(module.Info), &info)); err != nil {
		return err
	}
	var table strings.Builder
	fmt.Fprintf(&table, "# Made by maketable from Catwalk (%s) %s, of %s. Do not edit.\n#\n", source, module.Version, info.Time.Format(time.DateOnly))
	for line := range strings.Lines(string(licence)) {
		fmt.Fprintln(&table, strings.TrimSpace("# "+line))
	}
	fmt.Fprintln(&table, "#\n# Model, then US dollars per million tokens: input, cache read, cache write, output.")
	for _, vendor := range vendors {
		var file struct{ Models []model }
		if err := readJSON(archive, root+"/internal/providers/configs/"+vendor+".json", &file); err != nil {
			return err
		}
		for _, m := range file.Models {
			resold := vendor == "alibaba-singapore" && !strings.HasPrefix(m.ID, "qwen")
			if !resold && m.Input > 0 && m.Output > 0 { // zero stands for a subscription, or for no data
				read, write := m.cacheRates()
				fmt.Fprintf(&table, "%s %.6g %.6g %.6g %.6g\n", m.ID, m.Input, read, write, m.Output)
			}
		}
	}
	return os.WriteFile("prices.txt", []byte(table.String()), 0o600)
}

func readJSON[T any](files fs.FS, path string, into *T) error {
	data, err := fs.ReadFile(files, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
