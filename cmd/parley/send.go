package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/hooks"
)

// maxSendBytes is what the control socket takes of one post's files.
const maxSendBytes = 40 << 20

func (c *cli) sendCommand() *cobra.Command {
	var post hooks.Post
	var files []string
	cmd := c.reading("send [TEXT...]", "Post in a chat; with -, or with no text and no file, read the text from stdin",
		func(ctx context.Context, client *control.Client, args []string) (err error) {
			if post.To == "" {
				return errors.New(`--to is needed; try: parley send --to telegram:42 "The build is done."`)
			}
			post.Text = strings.Join(args, " ")
			if post.Text == "-" || post.Text == "" && len(files) == 0 && !isTerminal(os.Stdin) {
				post.Text, err = readStdin()
				if err != nil {
					return err
				}
			}
			post.Files, err = readFiles(files)
			if err != nil {
				return err
			}
			progress, err := admin.Send.Call(ctx, client, post)
			switch progress {
			case hooks.Saved:
				hint("No server is running on %s. The message is saved, and goes out when one starts.", client.Dir)
			case hooks.Queued:
				hint("The message is saved, and waits for the platform; `parley status` shows any trouble.")
			case hooks.Delivered:
			}
			return err
		})
	cmd.Flags().StringVar(&post.To, "to", "", "the chat, as PLATFORM[:BOT]:ID[/TOPIC], such as telegram:42")
	cmd.Flags().StringArrayVar(&files, "file", nil, "a file to post after the text; may be repeated")
	return cmd
}

func readFiles(paths []string) (files []hooks.File, err error) {
	room := maxSendBytes
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.LimitReader(f, int64(room)+1))
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		room -= len(data)
		if room < 0 {
			return nil, fmt.Errorf("%s takes the files over the limit of %s for one post", path, text.Size(maxSendBytes))
		}
		files = append(files, hooks.File{Name: filepath.Base(path), Data: data})
	}
	return files, nil
}
