package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
)

// ShippedImage is the name under which deploy/sandbox is built.
const ShippedImage = "parley-sandbox"

// A Part is something that making charts and documents takes, and the shipped image has.
type Part struct {
	// Name is a program's or a Python module's.
	Name string
	// Debian is its package.
	Debian string
}

var (
	python = Part{Name: "python3", Debian: "python3"}
	// modules are Python's.
	modules = []Part{
		{Name: "matplotlib", Debian: "python3-matplotlib"},
		{Name: "pandas", Debian: "python3-pandas"},
		{Name: "openpyxl", Debian: "python3-openpyxl"},
		{Name: "docx", Debian: "python3-docx"},
		{Name: "reportlab", Debian: "python3-reportlab"},
		{Name: "PIL", Debian: "python3-pil"},
	}
	cjkFont = Part{Name: "a CJK font", Debian: "fonts-noto-cjk"}
	// shippedPrograms are the useful programs of the shipped image.
	shippedPrograms = []string{"python3", "git", "curl", "jq", "zip", "pdftotext"}
	usefulPrograms  = slices.Concat(shippedPrograms, []string{"node", "ffmpeg", "pandoc", "soffice"})
	// otherModules are useful, but Debian and so the shipped image have none of them.
	otherModules = []string{"pptx"}
)

// An Inventory is what a command finds that the model should know of.
type Inventory struct {
	Programs, Modules []string
	// Font is the family that has Chinese, if there is one.
	Font string
}

// Inventory looks at files and starts nothing, so of an image it knows only the shipped one.
// It sees a change of the machine within a minute.
func (s *Sandbox) Inventory() (_ Inventory, known bool) {
	if s.Mode() == Docker {
		name, _, _ := strings.Cut(filepath.Base(s.Config.Image), ":")
		return Inventory{shippedPrograms, moduleNames(), fonts[0].family}, name == ShippedImage
	}
	s.listing.Lock()
	defer s.listing.Unlock()
	if time.Since(s.listed) > time.Minute {
		s.inventory = s.takeInventory()
		s.listed = time.Now()
	}
	return s.inventory, true
}

func moduleNames() (names []string) {
	for _, m := range modules {
		names = append(names, m.Name)
	}
	return names
}

func (s *Sandbox) takeInventory() Inventory {
	found := Inventory{Font: hostFont()}
	found.Programs = slices.DeleteFunc(slices.Clone(usefulPrograms), func(name string) bool { return s.lookPath(name) == "" })
	interpreter := s.lookPath(python.Name)
	if interpreter == "" {
		return found
	}
	prefix := filepath.Dir(filepath.Dir(interpreter))
	var sites []string
	for _, below := range []string{"lib", "lib64", "local/lib"} {
		matches, _ := filepath.Glob(filepath.Join(prefix, below, "python3*", "*-packages")) // a bad pattern matches nothing
		sites = append(sites, matches...)
	}
	found.Modules = slices.DeleteFunc(append(moduleNames(), otherModules...), func(name string) bool {
		return !slices.ContainsFunc(sites, func(site string) bool { return exists(filepath.Join(site, name)) })
	})
	return found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lookPath returns the host's file that a command would run by a name, or "".
func (s *Sandbox) lookPath(name string) string {
	if s.Mode() == None {
		path, _ := exec.LookPath(name) // "" if there is none
		return path
	}
	for _, folder := range s.searchPath() {
		path, err := exec.LookPath(filepath.Join(folder, name))
		if err == nil && s.shows(path) {
			return path
		}
	}
	return ""
}

// Missing returns those of some programs that a command would not find.
func (s *Sandbox) Missing(ctx context.Context, programs []string) ([]string, error) {
	if s.Mode() != Docker || len(programs) == 0 {
		return slices.DeleteFunc(slices.Clone(programs), func(name string) bool { return s.lookPath(name) != "" }), nil
	}
	return s.linesOf(ctx, append([]string{"/bin/sh", "-c", `for p; do command -v -- "$p" >/dev/null || echo "$p"; done`, "sh"}, programs...))
}

// tryModules prints each of its arguments that cannot be imported, and "font" if matplotlib would draw Chinese as boxes.
const tryModules = `
import io, sys, warnings
for name in sys.argv[1:]:
    try: __import__(name)
    except Exception: print(name)
if "matplotlib" in sys.modules:
    from matplotlib.figure import Figure
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        figure = Figure()
        figure.suptitle("\u9500\u552e")
        figure.savefig(io.BytesIO())
    if any("Glyph" in str(w.message) for w in seen): print("font")
`

// Lacks tries in the sandbox what charts and documents take, and returns what does not work.
func (s *Sandbox) Lacks(ctx context.Context) (lacking []Part, err error) {
	missing, err := s.Missing(ctx, []string{python.Name})
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return slices.Concat([]Part{python}, modules, []Part{cjkFont}), nil
	}
	failed, err := s.linesOf(ctx, append([]string{python.Name, "-c", tryModules}, moduleNames()...))
	lacking = slices.DeleteFunc(slices.Clone(modules), func(m Part) bool { return !slices.Contains(failed, m.Name) })
	noFont := s.Mode() == Docker || hostFont() == ""
	if noFont && (slices.Contains(failed, "font") || slices.Contains(failed, "matplotlib")) {
		lacking = append(lacking, cjkFont)
	}
	return lacking, err
}

// linesOf runs a command in an empty workspace, and returns what it printed.
func (s *Sandbox) linesOf(ctx context.Context, args []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "parley-probe")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	stdout, stderr := &child.Output{Head: 64 << 10}, &child.Output{Tail: 300}
	process, cleanUp, err := s.Start(ctx, Command{Args: args, Workspace: dir, Stdout: stdout, Stderr: stderr})
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	if err := process.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%s did not finish: %w", args[0], err)
	}
	if process.ExitCode() != 0 {
		return nil, fmt.Errorf("%s failed: %s", args[0], text.Line(stderr.String(), 400))
	}
	return strings.FieldsFunc(stdout.String(), func(r rune) bool { return r == '\n' || r == '\r' }), nil
}
