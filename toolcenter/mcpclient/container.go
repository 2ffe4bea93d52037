package mcpclient

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/transport/outbound"
)

func (c *connection) containerSpec(env []string) container.Spec {
	s := c.settings
	spec := container.Spec{Image: s.Image, Entrypoint: s.Command, Args: s.Args, Env: env, Volumes: s.Volumes, User: s.User, Keep: c.keepLabel(),
		MemoryMiB: cmp.Or(s.MemoryMiB, 1024), Processes: cmp.Or(s.Processes, 256)}
	if s.Transport != config.Stdio {
		spec.Port = s.Port
	}
	if s.Cwd != "" {
		spec.Flags = []string{"--workdir", s.Cwd}
	}
	return spec
}

func (c *connection) remove(box *container.Container) {
	if err := box.Remove(); err != nil {
		c.manager.options.Logger.Warn("a container could not be removed; the sweep will try again", "server", c.name, "err", err)
	}
}

// dialContainer adopts or makes the server's container, and connects to its port.
func (c *connection) dialContainer() error {
	engine := c.manager.options.Engine
	keep := c.keepLabel()
	env, err := c.environment()
	var box *container.Container
	if err == nil && keep != "" {
		box, err = engine.Adopt(c.ctx, keep)
	}
	if err == nil && box == nil {
		box, err = engine.Create(c.ctx, c.containerSpec(env))
	}
	if err != nil {
		return err
	}
	c.cleanUps = append(c.cleanUps, func() {
		if retired := c.server.ctx.Err() != nil && c.manager.ctx.Err() == nil; keep == "" || retired && !c.manager.Keeps(keep) {
			c.remove(box)
		} else {
			box.Release()
		}
	})
	address, err := box.Start(c.ctx, c.settings.Port)
	path := cmp.Or(c.settings.Path, map[string]string{config.SSE: "sse", config.HTTP: "mcp"}[c.settings.Transport])
	mark := len(c.cleanUps)
	// The engine takes connections before the server inside does.
	for tries := 1; err == nil; tries++ {
		err = c.dial("http://"+address+"/"+strings.TrimPrefix(path, "/"), c.settings.Transport)
		if err == nil {
			if keep != "" { // an HTTP session would not notice its end before the next call
				c.manager.spawn(func() {
					box.Wait(c.ctx)
					c.cancel()
				})
			}
			return nil
		}
		c.cleanUpSince(mark)
		if !errors.As(err, new(unreachable)) {
			break
		}
		waited := outbound.Sleep(c.ctx, outbound.Backoff(tries, 100*time.Millisecond, time.Second))
		if waited && box.Running(c.ctx) {
			err = nil
		}
	}
	fmt.Fprintln(&c.stderr, box.Logs())
	return fmt.Errorf("the container does not serve MCP on port %d: %w", c.settings.Port, err)
}
