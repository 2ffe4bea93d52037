package durable

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFileSystem makes durable all that was written to the file system that
// holds a folder. For many small files that is far cheaper than a sync of each.
func SyncFileSystem(folder string) error {
	if !syncReportsErrors() {
		return errors.ErrUnsupported
	}
	f, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer f.Close()
	var kind unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &kind); err != nil {
		return err
	}
	switch uint32(kind.Type) { // with others, such as FUSE, it may not reach the disk
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return unix.Syncfs(int(f.Fd()))
	}
	return errors.ErrUnsupported
}

// syncReportsErrors reports whether syncfs fails on a failed write, as it does since Linux 5.8.
func syncReportsErrors() bool {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return false
	}
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 8)
}
