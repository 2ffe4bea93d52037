package workspace

import (
	"crypto/rand"
	"os"
	"path"
	"strings"
)

// sentFolder holds the files that were sent, as they were then: .sent/ID/PATH.
const sentFolder = ".sent"

// KeepSent copies a file that is about to be sent, and returns the copy's path.
func (d Dir) KeepSent(conversation, name string) (kept string, err error) {
	var data []byte
	err = d.within(conversation, name, func(root *os.Root, name string) error {
		kept = path.Join(sentFolder, strings.ToLower(rand.Text()[:12]), name)
		data, err = readAll(root, name, MaxFileBytes)
		return err
	})
	if err != nil {
		return "", err
	}
	return kept, d.Write(conversation, kept, data)
}

// Original returns the path that a copy from [Dir.KeepSent] was made of. Any other path stays as it is.
func Original(kept string) string {
	if parts := strings.SplitN(kept, "/", 3); len(parts) == 3 && parts[0] == sentFolder {
		return parts[2]
	}
	return kept
}

// DropSent removes a copy that has been delivered. It leaves any other file alone.
func (d Dir) DropSent(conversation, kept string) error {
	folder := strings.TrimSuffix(kept, Original(kept))
	if folder == "" {
		return nil
	}
	return d.within(conversation, folder, func(root *os.Root, folder string) error { return root.RemoveAll(folder) })
}
