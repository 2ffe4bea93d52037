package telegram

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/words"
)

var errNotServed = errors.New(`the Bot API server answered 404 to the download; if it is self-hosted, let Parley read its --dir folder, and name that in "filesDir"`)

// Fetch implements [connectors.Platform].
func (p *Platform) Fetch(ctx context.Context, a agent.Attachment, limit int) (agent.Fetched, error) {
	file, err := call[tgbotapi.File](ctx, p, "getFile", tgbotapi.Params{"file_id": a.Ref})
	if says(err, "file is too big") {
		err = words.Failure{EN: "bots cannot download files over 20 MiB from Telegram",
			ZH: "Telegram 不允许机器人下载超过 20 MiB 的文件"}
	}
	if err != nil {
		return agent.Fetched{}, err
	}
	content, err := p.openOnDisk(file.FilePath)
	if errors.Is(err, fs.ErrNotExist) {
		content, err = p.download(ctx, file.FilePath)
	}
	if err != nil {
		return agent.Fetched{}, err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, int64(limit)+1))
	if err != nil {
		return agent.Fetched{}, p.unreachable(err)
	}
	if len(data) > limit {
		return agent.Fetched{}, agent.ErrTooBig
	}
	return agent.Fetched{Data: data}, nil
}

// openOnDisk opens a file of the server that Telegram publishes, which serves
// no downloads. It keeps a bot's files in a folder named after the token, and
// nothing outside such a folder is opened, whatever path the server gives.
func (p *Platform) openOnDisk(filePath string) (io.ReadCloser, error) {
	// A file system that takes no colons gets a tilde.
	for _, folder := range []string{p.options.Token, strings.ReplaceAll(p.options.Token, ":", "~")} {
		dir, name := p.options.FilesDir, filePath
		if serverDir, below, found := strings.Cut(filePath, "/"+folder+"/"); found && path.IsAbs(filePath) {
			dir, name = cmp.Or(dir, serverDir+"/"), below
		}
		if dir == "" || !filepath.IsLocal(name) {
			continue
		}
		f, err := os.OpenInRoot(filepath.Join(dir, folder), name)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, fs.ErrNotExist) { // its path holds the token
			return nil, errors.New("the Bot API server's folder cannot be read (" + cmp.Or(errors.Unwrap(err), fs.ErrInvalid).Error() + "); give Parley's user access to it")
		}
	}
	return nil, fs.ErrNotExist
}

func (p *Platform) download(ctx context.Context, filePath string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.options.APIURL+"/file/bot"+p.options.Token+"/"+strings.TrimPrefix(filePath, "/"), nil)
	if err != nil {
		return nil, p.unreachable(err)
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return nil, p.unreachable(err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, errNotServed
	}
	return nil, classify(&apiError{code: resp.StatusCode, description: "the download failed"}, 0)
}
