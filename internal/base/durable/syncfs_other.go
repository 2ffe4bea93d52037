//go:build !linux

package durable

import "errors"

// SyncFileSystem is only for Linux.
func SyncFileSystem(string) error { return errors.ErrUnsupported }
