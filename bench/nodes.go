//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// A countingWriter counts its writes, each of which is one round trip to the database.
type countingWriter struct {
	io.Writer
	writes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.writes.Add(1)
	return w.Writer.Write(p)
}

// countRoundTrips leads the rig's database through a proxy, until stop.
func (r *rig) countRoundTrips() (count *atomic.Int64, stop func()) {
	count = new(atomic.Int64)
	database := must(url.Parse(r.database))
	server := database.Host
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	database.Host = l.Addr().String()
	r.database = database.String()
	carry := func(to io.Writer, from, other net.Conn) {
		_, _ = io.Copy(to, struct{ io.Reader }{from}) // it ends with either side
		_ = other.Close()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far := must(net.Dial("tcp", server))
			go carry(countingWriter{far, count}, near, far)
			go carry(near, far, near)
		}
	}()
	return count, func() { check(l.Close()) }
}

// anotherNode starts one with the same config and a data directory of its own.
func (r *rig) anotherNode(name string) *rig {
	n := &rig{binary: r.binary, dir: filepath.Join(r.dir, name), database: r.database}
	n.write("config/agent.json", string(must(os.ReadFile(filepath.Join(r.dir, "config/agent.json")))))
	connectors := string(must(os.ReadFile(filepath.Join(r.dir, "config/connectors.json"))))
	n.write("config/connectors.json", strings.Replace(connectors, `"enabled": true`, `"enabled": false`, 1))
	n.process = n.command("serve")
	check(n.process.Start())
	time.Sleep(time.Second)
	return n
}

func nodes(r *rig) {
	if r.database == "" {
		report("nodes", "skipped: it needs .ci/postgres")
		return
	}
	const slots, chats, messages = 16, 144, 4
	trips, stop := r.countRoundTrips()
	defer stop()
	r.write("config/agent.json", r.agentConfig(slots))
	r.model.Forget()
	r.start()
	measure := func(count int) (perSecond float64) {
		r.modelDelay(time.Second)
		perSecond = chats * messages / r.crowd(1, chats, messages).Seconds()
		r.modelDelay(0)
		time.Sleep(5 * time.Second)
		trips.Store(0)
		time.Sleep(20 * time.Second)
		idle := float64(trips.Swap(0)) / 20 / float64(count)
		for i := range 100 {
			paced(r.exchange(1 + i))
		}
		alone := float64(trips.Swap(0)) / 100
		busiest := 200 * 10 / r.crowd(1, 200, 10).Seconds()
		report(fmt.Sprint(count, " nodes, 1-second model"), "%.1f messages/s; %.2f queries/s of an idle node", perSecond, idle)
		report("  instant model", "%.0f messages/s; %.1f round trips a turn, and %.1f for one by itself", busiest, float64(trips.Load())/2000, alone)
		return perSecond
	}
	one := measure(1)
	for _, name := range []string{"second", "third"} {
		defer r.anotherNode(name).signal(syscall.SIGKILL)
	}
	report("three nodes against one", "%.2fx", measure(3)/one)
}
