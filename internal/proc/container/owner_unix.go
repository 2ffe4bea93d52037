//go:build unix

package container

import (
	"fmt"
	"os"
	"syscall"
)

// ownerOf returns a folder's owner as a value of --user, or "" if it is unknown.
func ownerOf(folder string) string {
	info, err := os.Stat(folder)
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}
