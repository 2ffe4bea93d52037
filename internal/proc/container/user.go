package container

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// Self returns the value of --user with which a container's files are ours.
func (e *Engine) Self(ctx context.Context) (string, error) {
	if known := e.self.Load(); known != nil {
		return *known, nil
	}
	info, err := e.run(ctx, commandTimeout, nil, "info", "--format", "{{json .}}")
	if err != nil {
		return "", err
	}
	user, err := userFor(info, os.Getuid(), os.Getgid())
	if err == nil {
		e.self.Store(&user)
	}
	return user, err
}

// userFor reads an engine's account of itself. A rootless one maps root to the user who runs it.
func userFor(account string, uid, gid int) (string, error) {
	var info struct {
		ServerErrors, SecurityOptions []string                                   // Docker's
		Host                          struct{ Security struct{ Rootless bool } } // Podman's
	}
	switch err := json.Unmarshal([]byte(account), &info); {
	case err != nil:
		return "", fmt.Errorf("the container engine's answer to \"info\" cannot be read: %w", err)
	case len(info.ServerErrors) > 0:
		return "", errors.New(info.ServerErrors[0])
	case info.Host.Security.Rootless || slices.Contains(info.SecurityOptions, "name=rootless"):
		return "0:0", nil
	}
	return fmt.Sprintf("%d:%d", uid, gid), nil
}

// withUser gives a container that has a writable folder of the host's a user who
// can write there. Without capabilities, not even its root can write to another's folder.
func (e *Engine) withUser(ctx context.Context, s Spec) (Spec, error) {
	folder := writableFolder(s.Volumes)
	if s.User != "" || folder == "" || runtime.GOOS == "windows" {
		return s, nil
	}
	var err error
	if os.Getuid() == 0 {
		s.User = ownerOf(folder)
	} else {
		s.User, err = e.Self(ctx)
	}
	hasHome := slices.ContainsFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, "HOME=") })
	if s.User != "" && !strings.HasPrefix(s.User, "0:") && !hasHome { // the image has no home for that user
		s.Env = append(slices.Clip(s.Env), "HOME=/tmp")
	}
	return s, err
}

// writableFolder returns the first host folder or file among the volumes that is not read-only.
func writableFolder(volumes []string) string {
	for _, volume := range volumes {
		parts := strings.Split(volume, ":")
		if len(parts) < 2 || len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro") {
			continue
		}
		info, err := os.Stat(parts[0])
		if err == nil && (info.IsDir() || info.Mode().IsRegular()) && strings.ContainsAny(parts[0][:1], "/.") { // else it names one of the engine's volumes
			return parts[0]
		}
	}
	return ""
}
