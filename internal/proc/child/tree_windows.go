package child

import (
	"errors"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tree is a job object, whose processes Windows ends when its handle closes.
type tree struct{ job windows.Handle }

func startTree(cmd *exec.Cmd) (tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return tree{}, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return tree{}, errors.Join(err, windows.CloseHandle(job))
	}
	var assigned error
	err = cmd.Process.WithHandle(func(process uintptr) { assigned = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	err = errors.Join(err, assigned)
	if err != nil {
		return tree{}, errors.Join(err, cmd.Process.Kill(), windows.CloseHandle(job))
	}
	return tree{job}, nil
}

// terminate does nothing: Windows has no way to ask a console program to leave.
func (tree) terminate() {}

func (t tree) kill() { _ = windows.CloseHandle(t.job) }

// killMarked has nothing to do, since no process leaves a job.
func killMarked(func(mark string) bool) {}
