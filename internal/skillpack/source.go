package skillpack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/transport/outbound"
)

const fetchTimeout = 5 * time.Minute

var (
	gitAddress    = text.Pattern(`^(?:(?:https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:)`)
	archiveEnding = text.Pattern(`(?i)\.(?:zip|skill|tgz|tar\.gz)(?:\?.*)?$`)
	// githubPage is the address of a folder or file as a browser shows it.
	githubPage = text.Pattern(`^(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*)$`)
)

// Load reads the skills in a folder, an archive, an archive's URL or a git repository, and runs nothing of them.
func Load(ctx context.Context, source string) (Contents, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	scratch, err := os.MkdirTemp("", "parley-skill")
	if err != nil {
		return Contents{}, err
	}
	defer os.RemoveAll(scratch)
	stat, err := os.Stat(source)
	below := "."
	switch {
	case err == nil && stat.IsDir():
		return readFolder(source)
	case err == nil && filepath.Base(source) == ManifestName:
		return readFolder(filepath.Dir(source))
	case err == nil:
		err = unpackFile(source, scratch)
	case strings.HasPrefix(source, "http") && archiveEnding().MatchString(source):
		err = download(ctx, source, scratch)
	case gitAddress().MatchString(source):
		below, err = clone(ctx, source, scratch)
	default:
		err = fmt.Errorf("%w; give a folder, a zip or tar.gz file, or a git URL such as https://github.com/OWNER/NAME", err)
	}
	if err != nil {
		return Contents{}, err
	}
	address, _, _ := strings.Cut(source, "#")
	name := archiveEnding().ReplaceAllString(path.Base(filepath.ToSlash(address)), "")
	return readSkills(scratch, below, strings.TrimSuffix(name, ".git"))
}

func readFolder(folder string) (Contents, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return Contents{}, err
	}
	return readSkills(folder, ".", filepath.Base(folder))
}

func unpackFile(name, into string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return unpack(file, into)
}

func download(ctx context.Context, address, into string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := outbound.Client("").Do(req)
	if err != nil {
		return errors.New("the archive could not be fetched: " + outbound.Explain(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the archive could not be fetched: the server answered %s; check the address", resp.Status)
	}
	return unpack(resp.Body, into)
}

// clone gets one commit, of the branch or tag after any "#". It returns the folder that the address names.
func clone(ctx context.Context, source, into string) (below string, err error) {
	address, ref, _ := strings.Cut(source, "#")
	if page := githubPage().FindStringSubmatch(address); page != nil {
		address, ref, below = page[1], page[2], strings.TrimSuffix(page[3], ManifestName)
	}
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
		return "", fmt.Errorf("git could not be run; install it, or give an archive: %w", err)
	}
	if err := process.Wait(ctx); err != nil {
		return "", fmt.Errorf("git did not finish; clone the repository yourself, and give its folder: %w", err)
	}
	if process.ExitCode() != 0 {
		return "", fmt.Errorf("git could not clone it (%s); if it needs a login, clone it yourself and give its folder", text.Line(stderr.String(), 500))
	}
	return path.Clean(below), nil
}
