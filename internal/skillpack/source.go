package skillpack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

const fetchTimeout = 5 * time.Minute

var (
	gitAddress    = text.Pattern(`^(?:(?:https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:)`)
	archiveEnding = text.Pattern(`(?i)\.(?:zip|skill|tgz|tar\.gz)(?:\?.*)?$`)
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
		repo := repositoryAt(source)
		source = repo.address
		below, err = repo.clone(ctx, scratch)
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
