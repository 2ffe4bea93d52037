//go:build unix

package child

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A tree is a process group, with a watchdog: a shell that waits on a pipe from
// us, and kills the group when that closes, as it does even on kill -9.
type tree struct {
	group    int
	watchdog *exec.Cmd
}

func startTree(cmd *exec.Cmd) (tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return tree{}, err
	}
	t := tree{group: cmd.Process.Pid}
	watchdog := exec.Command("/bin/sh", "-c", `read _; kill -s KILL -- "-$0"`, strconv.Itoa(t.group))
	watchdog.Env = []string{}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err == nil { // without a shell, the next start reaps
		t.watchdog = watchdog
	}
	return t, nil
}

func (t tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }

func (t tree) kill() {
	_ = syscall.Kill(-t.group, syscall.SIGKILL) // the group may be gone
	if t.watchdog != nil {
		_ = t.watchdog.Process.Kill()
		_ = t.watchdog.Wait()
	}
}

// killMarked kills the processes whose mark matches. It finds none without /proc.
func killMarked(matches func(mark string) bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // other users' cannot be read
		for variable := range bytes.SplitSeq(environment, []byte{0}) {
			if mark, ok := bytes.CutPrefix(variable, []byte(markName+"=")); ok && matches(string(mark)) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}
