package shell

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	// watchEvery is how often a running command's workspace is measured.
	watchEvery = 200 * time.Millisecond
	// block is ulimit's unit, to which a file's cap is rounded up.
	block = 512
)

// bound holds a command to the workspace's limit, if there is one. No sandbox
// has a quota, so one file's size is capped, and the returned context ends
// once the files together grow past the limit. In a full workspace a command can
// only read and delete, or each one would add what it writes before it is ended.
func (o Options) bound(ctx context.Context, conversation, line string) (_ context.Context, bounded string, stop func()) {
	limit := o.Workspaces.Limit()
	if limit == 0 {
		return ctx, line, func() {}
	}
	before, _ := o.Workspaces.Size(conversation) // then the command cannot start either
	if runtime.GOOS != "windows" {
		line = fmt.Sprintf("ulimit -f %d; %s", fileBlocks(limit, before), line)
	}
	ceiling := max(limit+block, before.Bytes) // a file that stops at its cap does not end the command
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for outbound.Sleep(ctx, watchEvery) {
			now, _ := o.Workspaces.Size(conversation)
			if now.Bytes > ceiling {
				cancel(o.Workspaces.Full())
			}
		}
	})
	return ctx, line, func() {
		cancel(nil)
		watching.Wait()
	}
}

// fileBlocks is the size that one file may reach, in blocks.
func fileBlocks(limit int64, held workspace.Tally) int64 {
	if held.Bytes >= limit {
		return 0
	}
	return (limit - held.Bytes + held.Largest + block - 1) / block
}

// overflow returns the error with which bound ended a command, if it did.
func overflow(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, workspace.ErrFull) {
		return fmt.Errorf("the command was ended, because %w", cause)
	}
	return nil
}

func (o Options) noteIfFull(conversation string) string {
	limit := o.Workspaces.Limit()
	if limit == 0 {
		return ""
	}
	if now, _ := o.Workspaces.Size(conversation); now.Bytes < limit {
		return ""
	}
	return fmt.Sprintf("\n[%v. A command that starts while it is full can read and delete, but not write]", o.Workspaces.Full())
}
