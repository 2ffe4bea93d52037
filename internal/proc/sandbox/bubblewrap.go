package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/toolcenter/workspace"
)

// shown is what programs need of the host. Most of /etc is left out, since it holds credentials.
var shown = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime",
	"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
	"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/fonts", "/etc/matplotlibrc", "/etc/libreoffice"}

const plotSettingsPath = "/etc/parley-matplotlibrc"

// limited sets the limits and runs its arguments. Shells differ on the letter for processes.
const limited = `ulimit -d %d; ulimit -u %[2]d 2>/dev/null || ulimit -p %[2]d; exec "$@"`

// bubblewrap prepares a command. font, if set, is the family in which matplotlib draws Chinese.
func (s *Sandbox) bubblewrap(c Command, sizeFlags []string, font string) (*exec.Cmd, func(), error) {
	flags := []string{"--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"}
	if c.Network {
		flags = append(flags, "--share-net")
	}
	for _, scratch := range []string{"/tmp", "/dev/shm"} {
		flags = slices.Concat(flags, sizeFlags, []string{"--tmpfs", scratch})
	}
	seals := []string{"--remount-ro", "/dev", "--remount-ro", "/"}
	for _, path := range slices.Concat(shown, s.Config.ReadOnly) {
		flags = append(flags, "--ro-bind-try", path, path)
		for _, cover := range s.hiddenBelow(path) {
			flags = append(flags, "--tmpfs", cover)
			seals = append(seals, "--remount-ro", cover)
		}
	}
	for inside, host := range c.ReadOnly {
		flags = append(flags, "--ro-bind", host, inside)
	}
	// A thread of NumPy's for each of the host's cores would use up the limits.
	env := []string{"PATH=" + strings.Join(s.searchPath(), ":"), "HOME=" + workspace.Mount, "LANG=C.UTF-8", "OPENBLAS_NUM_THREADS=1"}
	if font != "" {
		flags = append(flags, "--file", "4", plotSettingsPath)
		env = append(env, "MATPLOTLIBRC="+plotSettingsPath)
	}
	flags = slices.Concat(flags, []string{"--bind", c.Workspace, workspace.Mount, "--chdir", workspace.Mount}, seals)
	for _, entry := range append(env, c.Env...) {
		name, value, _ := strings.Cut(entry, "=")
		flags = append(flags, "--setenv", name, value)
	}
	// From a file, the variables neither show in the process list nor act on bwrap itself.
	file, err := os.CreateTemp("", "parley-bwrap")
	if err != nil {
		return nil, nil, err
	}
	_, err = file.WriteAt([]byte(strings.Join(flags, "\x00")+"\x00"), 0)
	if err := errors.Join(err, os.Remove(file.Name())); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	script := fmt.Sprintf(limited, s.Config.MemoryMiB<<10, s.Config.Processes)
	cmd := exec.Command("bwrap", append([]string{"--args", "3", "--", "/bin/sh", "-c", script, "sh"}, c.Args...)...)
	cmd.ExtraFiles = []*os.File{file}
	cleanUp := func() {
		for _, f := range cmd.ExtraFiles {
			_ = f.Close()
		}
	}
	if font != "" {
		settings, err := plotSettings(font)
		if err != nil {
			cleanUp()
			return nil, nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, settings)
	}
	return cmd, cleanUp, nil
}

// searchPath lists the folders in which bubblewrap's commands find programs.
func (s *Sandbox) searchPath() []string {
	folders := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	for _, folder := range s.Config.ReadOnly {
		folders = append(folders, filepath.Join(folder, "bin"))
	}
	return folders
}

// shows reports whether a file, or what it links to, is there in bubblewrap.
func (s *Sandbox) shows(file string) bool {
	return slices.ContainsFunc(slices.Concat(shown, s.Config.ReadOnly), func(folder string) bool {
		_, ok := within(folder, file)
		return ok
	})
}

// hiddenBelow returns the outermost hidden folders that showing path would reveal.
func (s *Sandbox) hiddenBelow(path string) (covers []string) {
	for _, hidden := range s.Hidden {
		if below, ok := within(path, hidden); ok {
			covers = append(covers, filepath.Join(path, below))
		}
	}
	return slices.DeleteFunc(slices.Clone(covers), func(inner string) bool {
		return slices.ContainsFunc(covers, func(outer string) bool { return strings.HasPrefix(inner, outer+"/") })
	})
}

// within returns where inner lies below outer, following symlinks.
func within(outer, inner string) (string, bool) {
	outer, outerErr := filepath.EvalSymlinks(outer)
	inner, innerErr := filepath.EvalSymlinks(inner)
	below, err := filepath.Rel(outer, inner)
	return below, errors.Join(outerErr, innerErr, err) == nil && filepath.IsLocal(below)
}

func (s *Sandbox) probeBubblewrap() (sizeFlags []string, err error) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		return nil, errors.New("bubblewrap is not installed; on Debian or Ubuntu, run: apt install bubblewrap")
	}
	dir, err := os.MkdirTemp("", "parley-probe")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dir)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var output *child.Output
	for _, sizeFlags := range [][]string{{"--size", strconv.Itoa(s.Config.MemoryMiB << 19)}, nil} { // older ones lack --size
		cmd, cleanUp, err := s.bubblewrap(Command{Args: []string{"true"}, Workspace: dir, Network: s.Config.Network}, sizeFlags, "")
		if err != nil {
			return nil, err
		}
		defer cleanUp()
		output = &child.Output{Head: 1000}
		cmd.Stderr = output
		process, err := s.Children.Start(cmd)
		if err != nil {
			return nil, err
		}
		err = process.Wait(ctx)
		if err == nil && process.ExitCode() == 0 {
			return sizeFlags, nil
		}
	}
	return nil, fmt.Errorf("bubblewrap cannot run here; it needs unprivileged user namespaces (%s)", text.Line(output.String(), 200))
}
