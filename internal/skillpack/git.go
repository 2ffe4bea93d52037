package skillpack

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
)

// githubPage is the address of a folder or file as a browser shows it.
var githubPage = text.Pattern(`^(https://(?:www\.)?github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^?]+)`)

// A repository is a git address, with each way to read what the source chose of it.
type repository struct {
	address  string
	readings []checkout
}

// A checkout is a folder of a branch or tag, or with no ref of the default branch.
type checkout struct{ ref, folder string }

// repositoryAt reads a git address with any "#REF", or that of a page on GitHub.
// A page's does not show where a branch with slashes ends, so it has several readings.
func repositoryAt(source string) repository {
	address, ref, _ := strings.Cut(source, "#")
	page := githubPage().FindStringSubmatch(address)
	if page == nil {
		return repository{address, []checkout{{ref, "."}}}
	}
	unescaped, _ := url.PathUnescape(page[2]) // "" if a "%" stands for itself
	parts := strings.Split(strings.TrimSuffix(path.Clean(cmp.Or(unescaped, page[2])), "/"+ManifestName), "/")
	repo := repository{address: page[1]}
	for i := range parts {
		repo.readings = append(repo.readings, checkout{path.Join(parts[:i+1]...), cmp.Or(path.Join(parts[i+1:]...), ".")})
	}
	return repo
}

// clone gets one commit, by the first reading whose ref exists, and returns that reading's folder.
func (r repository) clone(ctx context.Context, into string) (folder string, failure error) {
	for _, reading := range r.readings {
		if err := cloneRef(ctx, r.address, reading.ref, into); err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		if stat, err := os.Stat(filepath.Join(into, reading.folder)); err != nil || !stat.IsDir() {
			return "", fmt.Errorf("%s has no folder %q; give the address of a skill's folder", reading.ref, reading.folder)
		}
		return reading.folder, nil
	}
	return "", failure
}

func cloneRef(ctx context.Context, address, ref, into string) error {
	args := []string{"-c", "core.autocrlf=false", "clone", "--quiet", "--depth=1", "--template="}
	if ref != "" {
		args = append(args, "--branch="+ref)
	}
	cmd := exec.Command("git", append(args, "--", address, into)...)
	cmd.Env = append(child.Env("SSH_AUTH_SOCK", "GIT_SSH*", "GIT_SSL_CA*"), "GIT_TERMINAL_PROMPT=0", "GIT_LFS_SKIP_SMUDGE=1")
	stderr := &child.Output{Tail: 500}
	cmd.Stderr = stderr
	process, err := child.NewFamily("skills").Start(cmd)
	if err != nil {
		return fmt.Errorf("git could not be run; install it, or give an archive: %w", err)
	}
	if err := process.Wait(ctx); err != nil {
		return fmt.Errorf("git did not finish; clone the repository yourself, and give its folder: %w", err)
	}
	if process.ExitCode() != 0 {
		return fmt.Errorf("git could not clone it (%s); if it needs a login, clone it yourself and give its folder", text.Line(stderr.String(), 500))
	}
	return nil
}
