package durable

import "golang.org/x/sys/windows"

// Free returns how many more bytes the disk that holds dir can take.
func Free(dir string) (free uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}
