//go:build linux

// Bench builds Parley and measures it from outside, against the project's own
// fakes on loopback. It needs Linux, for /proc.
//
//	go run ./bench [NAME...]
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

type benchmark struct {
	name string
	run  func(*rig)
}

var benchmarks = []benchmark{
	{"idle", idle}, {"prompt", prompt}, {"turn", turn}, {"load", load}, {"stream", stream}, {"kill", kill},
	{"long-session", longSession}, {"many-sessions", manySessions}, {"ask", ask}, {"memory", memory}, {"nodes", nodes},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == serveTools {
		runToolServer()
		return
	}
	for _, name := range os.Args[1:] {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.name == name }) {
			fmt.Fprintf(os.Stderr, "there is no benchmark %q; docs/performance.md lists them\n", name)
			os.Exit(2)
		}
	}
	dir := must(os.MkdirTemp("", "parley-bench"))
	defer os.RemoveAll(dir)
	binary, relay := build(dir, "cmd/parley"), build(dir, "bench/relay")
	report("stripped binary", "%.1f MiB", float64(must(os.Stat(binary)).Size())/(1<<20))
	for _, b := range benchmarks {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], b.name) {
			func() {
				r := newRig(binary, relay, filepath.Join(dir, b.name))
				defer r.close()
				b.run(r)
			}()
		}
	}
}

func build(dir, program string) (binary string) {
	binary = filepath.Join(dir, filepath.Base(program))
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "github.com/parley/parley/"+program)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(cmd.Run())
	return binary
}

func check(err error) {
	if err != nil {
		panic(err) // which still runs the clean-ups
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func report(what, format string, args ...any) {
	fmt.Printf("%-44s %s\n", what, fmt.Sprintf(format, args...))
}

// median runs do n times and returns the middle duration, in milliseconds.
func median(n int, do func(i int) time.Duration) float64 {
	took := make([]time.Duration, n)
	for i := range took {
		took[i] = do(i)
	}
	slices.Sort(took)
	return took[n/2].Seconds() * 1000
}

func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}
