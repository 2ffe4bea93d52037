//go:build unix

package durable

import "syscall"

// Free returns how many more bytes the disk that holds dir can take.
func Free(dir string) (uint64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	return stat.Bavail * uint64(stat.Bsize), err
}
