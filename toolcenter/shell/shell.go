// Package shell is the tool that runs commands in a conversation's workspace. It starts them only through
// package sandbox.
package shell

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// Options are the tool's parts.
type Options struct {
	Sandbox    *sandbox.Sandbox
	Workspaces workspace.Dir
	// ReadOnly, if set, maps further places in the sandbox to host folders, for one caller.
	ReadOnly func(toolcenter.Caller) map[string]string
	// Env, if set, returns further NAME=value entries, for one caller.
	Env func(toolcenter.Caller) []string
}

type input struct {
	Command string `json:"command"`
}

// Tool returns the shell tool.
func Tool(o Options) toolcenter.Tool {
	return toolcenter.Typed(toolcenter.Tool{
		Name: "shell",
		Description: fmt.Sprintf("Run a shell command in the workspace, for up to %d s. All it starts ends with it, even with nohup or &; schedule or delegate later work.",
			o.Sandbox.Config.TimeoutSeconds),
		Timeout: time.Duration(o.Sandbox.Config.TimeoutSeconds) * time.Second,
		RiskOf: func(json.RawMessage) toolcenter.Risk {
			if o.Sandbox.Mode() == sandbox.None {
				return toolcenter.Unconfined
			}
			return toolcenter.Ordinary
		},
	}, o.run)
}

func (o Options) run(ctx context.Context, call toolcenter.Call, in input) (toolcenter.Result, error) {
	folder, err := o.Workspaces.Path(call.Caller.Conversation)
	if err != nil {
		return toolcenter.Result{}, err
	}
	limits := o.Sandbox.Config
	output := &child.Output{Head: limits.OutputBytes / 2, Tail: limits.OutputBytes / 2}
	ctx, line, stop := o.bound(ctx, call.Caller.Conversation, in.Command)
	defer stop()
	command := sandbox.Command{Args: o.Sandbox.Shell(line), Workspace: folder, Network: limits.Network, Stdout: output, Stderr: output}
	if o.ReadOnly != nil {
		command.ReadOnly = o.ReadOnly(call.Caller)
	}
	if o.Env != nil {
		command.Env = o.Env(call.Caller)
	}
	process, cleanUp, err := o.Sandbox.Start(ctx, command)
	if err != nil {
		return toolcenter.Result{}, err
	}
	defer cleanUp()
	if err := process.Wait(ctx); err != nil {
		return toolcenter.Result{Text: output.String()}, cmp.Or(overflow(ctx), err)
	}
	fmt.Fprint(output, o.noteIfFull(call.Caller.Conversation))
	if code := process.ExitCode(); code != 0 {
		return toolcenter.Result{Text: fmt.Sprintf("[exit code %d]\n%s", code, output), IsError: true}, nil
	}
	return toolcenter.Result{Text: cmp.Or(output.String(), "(no output)")}, nil
}
