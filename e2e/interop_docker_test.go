//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// docker runs the test's own client, Docker's or Podman's, against the test's own engine.
func (w *world) docker(args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(w.dir, "client"), args...)
	cmd.Env = w.env
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (w *world) mustDocker(args ...string) string {
	w.Helper()
	out, err := w.docker(args...)
	if err != nil {
		w.Fatalf("docker %v: %v\n%s", args, err, out)
	}
	return out
}

func (w *world) containers() []string { return strings.Fields(w.mustDocker("ps", "--all", "--quiet")) }

func (w *world) awaitContainers(ids ...string) {
	w.Helper()
	slices.Sort(ids)
	w.eventually(fmt.Sprint("the containers to be ", ids), func() bool { return slices.Equal(slices.Sorted(slices.Values(w.containers())), ids) })
}

// useEngine makes an installed client the only one that Parley finds, and records its arguments.
func (w *world) useEngine(name string) {
	// In the test's own mount namespace these hide any engine of the machine's, and take the state of ours.
	for _, dir := range []string{"/run", "/var/lib", "/dev/shm"} {
		w.must(syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	client, docker := w.installed(name+"/usr/bin/"+name), w.installed("docker/usr")
	w.write("bin/"+name, "#!/bin/sh\necho \"$@\" >>"+w.dir+"/argv\nexec "+client+" \"$@\"\n")
	w.must(os.Chmod(filepath.Join(w.dir, "bin", name), 0o700))
	w.must(os.Symlink(client, filepath.Join(w.dir, "client")))
	w.env = append(w.env, "PATH="+w.dir+"/bin:"+filepath.Dir(client)+":"+docker+"/sbin:/usr/sbin", "HTTPS_PROXY=http://ours:word@127.0.0.1:9")
}

// exerciseEngine runs what every engine must do.
func (w *world) exerciseEngine() {
	w.Cleanup(func() {
		w.kill()
		_, _ = w.docker(append([]string{"rm", "--force"}, w.containers()...)...) // there may be none
	})
	// The image holds this test binary as the toy server, the libraries it needs, and a shell.
	self, err := os.Executable()
	w.must(err)
	pack := exec.Command("sh", "-ec", `mkdir -p root/bin; cp "$0" root/bin/toy; cp "$1" root/bin; for p in sh cat ls sleep touch; do ln -s busybox root/bin/$p; done
		for lib in $(ldd "$0" | grep -o '/[^ ]*'); do cp --parents -L "$lib" root; done; tar -C root -cf image.tar .`, self, w.installed("docker/bin/busybox"))
	if pack.Dir = w.home; pack.Run() != nil {
		w.Fatal("the image could not be packed")
	}
	w.mustDocker("import", "--change", `ENTRYPOINT ["/bin/toy"]`, "--change", "ENV PARLEY_TEST_HELPER=toy", "--change", "ENV PATH=/bin", filepath.Join(w.home, "image.tar"), "toy")
	foreign := w.mustDocker("create", "--label", "parley.installation=another", "toy")[:12]
	for _, step := range []func(*world, string){containersLastOneTurn, mountedFolders, keptContainers, dockerSandbox} {
		step(w, foreign)
	}
}

func TestInteropDocker(t *testing.T) {
	isolated(t, func(w *world) {
		w.useEngine("docker")
		w.env = append(w.env, "DOCKER_HOST=unix:///run/test.sock")
		w.writeServers(obj{"box": obj{"image": "toy"}, "plain": w.toy("plain", nil)})
		w.start()
		w.contains(w.fails("mcp", "test", "box"), "Cannot connect to the Docker daemon")
		w.testServer("plain")
		w.write("daemon.json", obj{"deprecated-key-path": "/run/key.json"})
		w.daemon(nil, w.installed("docker/usr/sbin/dockerd"), "-H", "unix:///run/test.sock", "--config-file", filepath.Join(w.dir, "daemon.json"),
			"--data-root", "/run/root", "--exec-root", "/run/exec", "--pidfile", "/run/pid", "--iptables=false", "--log-level", "error")
		w.eventually("the engine", func() bool { _, err := w.docker("version"); return err == nil })
		w.exerciseEngine()
	})
}

func TestInteropPodman(t *testing.T) {
	isolated(t, func(w *world) {
		w.useEngine("podman")
		tools := w.installed("podman/usr")
		w.write("containers.conf", fmt.Sprintf(`[containers]
			netns = "slirp4netns"
			default_ulimits = []
			[engine]
			cgroup_manager = "cgroupfs"
			events_logger = "file"
			runtime = %q
			conmon_path = [%q]
			helper_binaries_dir = [%q]`, w.installed("docker/usr/sbin/runc"), tools+"/bin/conmon", tools+"/lib/podman"))
		w.write("storage.conf", "[storage]\ndriver = \"overlay\"\nrunroot = \"/run/state\"\ngraphroot = \"/run/root\"\n")
		policy := filepath.Join(w.home, ".config/containers")
		w.must(os.MkdirAll(policy, 0o700))
		w.must(os.WriteFile(filepath.Join(policy, "policy.json"), []byte(`{"default":[{"type":"insecureAcceptAnything"}]}`), 0o600))
		w.env = append(w.env, "CONTAINERS_CONF="+w.dir+"/containers.conf", "CONTAINERS_STORAGE_CONF="+w.dir+"/storage.conf")
		w.start()
		w.exerciseEngine()
	})
}

func containersLastOneTurn(w *world, foreign string) {
	const key = "a-key-for-the-box"
	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	absent := registry.Listener.Addr().String() + "/absent"
	w.changeServers(obj{"absent": obj{"image": absent},
		"deaf": obj{"image": "toy", "port": 8000, "command": "sh", "args": []string{"-c", "echo no luck; exit 1"}}})
	w.contains(w.fails("mcp", "test", "absent"), "no container could be made of the image "+absent)
	w.contains(w.fails("mcp", "test", "deaf"), "does not serve MCP on port 8000", "no luck")
	w.changeServers(obj{"box": obj{"image": "toy", "env": obj{"API_KEY": key, "LINES": "one\ntwo"}},
		"web":     obj{"image": "toy", "port": 8000, "env": obj{"TOY_PORT": 8000}},
		"package": obj{"image": "toy", "command": "sh", "args": []string{"-c", "VIA=sh exec toy"}}})
	for _, name := range []string{"box", "web", "package"} {
		equal(w, name+"'s tools", w.testServer(name).ToolCount, toyToolCount)
	}
	w.awaitContainers(foreign)
	w.contains(w.run("ask", "mcp_package__env {}\nmcp_box__env {}"), "VIA=sh", "LINES=one\ntwo")
	for _, name := range []string{"box", "web"} {
		hosts := func() []string {
			return regexp.MustCompile(`[0-9a-f]{12}`).FindAllString(w.run("ask", "mcp_"+name+"__where {}\nmcp_"+name+"__where {}"), -1)
		}
		first, second := hosts(), hosts()
		equal(w, "one container in a turn, and another in the next", len(first) == 2 && first[0] == first[1] && first[0] != second[0], true)
	}
	w.awaitContainers(foreign)

	// A turn that stays open, to look at its container, and then to orphan it.
	held := make(chan struct{})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if len(r.Results()) > 0 {
			reply.Hold = held
		}
		return reply
	})
	requests := len(w.model.Requests())
	w.telegramChat(tgMember).say("mcp_box__weather {}\nmcp_web__weather {}")
	w.awaitRequests(requests + 2)
	ours := slices.DeleteFunc(w.containers(), func(id string) bool { return id == foreign })
	equal(w, "containers", len(ours), 2)
	inspected := w.mustDocker(append([]string{"inspect", "--format",
		"{{.HostConfig.Memory}} {{.HostConfig.PidsLimit}} {{json .Config.StopTimeout}} {{json .NetworkSettings.Ports}} {{.Config.Env}}"}, ours...)...)
	equal(w, "limited containers", strings.Count(inspected, "1073741824 256 0 "), 2)
	for _, id := range ours {
		w.contains(w.mustDocker("exec", id, "cat", "/proc/1/status"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
	}
	w.contains(inspected, `"8000/tcp":[{"HostIp":"127.0.0.1"`, "API_KEY="+key)
	w.contains(w.read("argv"), "create")
	w.lacks(w.read("argv"), key, "one\ntwo")
	w.kill()
	close(held)
	w.start()
	w.awaitContainers(foreign)
}

func mountedFolders(w *world, foreign string) {
	const operator = 1234
	folder := filepath.Join(w.home, "mounted")
	w.must(os.Mkdir(folder, 0o755))
	w.must(os.Chown(folder, operator, operator))
	writer := obj{"image": "toy", "command": "sh", "args": []string{"-c", "touch /data/made && exec toy"}, "volumes": []string{folder + ":/data"}}
	w.changeServers(obj{"writer": writer})
	w.testServer("writer")
	made, err := os.Stat(filepath.Join(folder, "made"))
	w.must(err)
	equal(w, "the file's owner", made.Sys().(*syscall.Stat_t).Uid, operator)

	writer["user"] = "0"
	w.changeServers(obj{"writer": writer})
	w.contains(w.fails("mcp", "test", "writer"), "Permission denied")
	w.awaitContainers(foreign)
}

func keptContainers(w *world, foreign string) {
	kept := func(round int) obj {
		return obj{"http": obj{"image": "toy", "port": 8000, "keepRunning": true, "env": obj{"TOY_PORT": 8000, "ROUND": round}},
			"sse": obj{"image": "toy", "transport": "sse", "port": 8000, "keepRunning": true, "env": obj{"TOY_PORT": 8000}}}
	}
	host := func(name string) string {
		w.testServer(name)
		return strings.Fields(w.run("ask", "mcp_"+name+"__where {}"))[1]
	}
	w.changeServers(kept(1))
	web, sse := host("http"), host("sse")
	w.stop()
	w.start()
	equal(w, "adopted", host("http")+host("sse"), web+sse)
	w.awaitContainers(foreign, web, sse)

	w.mustDocker("kill", web, sse)
	w.eventually("restarts that nobody asked for", func() bool { return len(strings.Fields(w.mustDocker("ps", "--quiet"))) == 2 })
	w.changeServers(kept(2))
	recreated := host("http")
	equal(w, "recreated", recreated != web, true)
	w.awaitContainers(foreign, recreated, sse)
	w.run("mcp", "stop", "http")
	w.awaitContainers(foreign, sse)

	w.stop()
	w.writeServers(obj{})
	w.start()
	w.awaitContainers(foreign)
}

func dockerSandbox(w *world, foreign string) {
	w.reconfigure("tools.json", obj{"sandbox": obj{"mode": "docker", "image": "toy"}})
	c := w.telegramChat(tgOwner)
	shell := func(line string) string { return c.ask("shell " + toJSON(obj{"command": line})) }
	w.contains(shell("echo $PWD; echo plums > a.txt; exit 3"), "/workspace", "3")
	equal(w, "the file", strings.TrimSpace(c.ask(`read_file {"path":"a.txt"}`)), "got: plums")
	w.contains(shell("touch /bin/x; ls "+w.dir), "Read-only file system", "No such file")
	w.contains(shell("cat /proc/net/dev"), "lo:")
	w.lacks(shell("cat /proc/net/dev"), "eth0")
	w.contains(shell(`echo "proxy [$HTTPS_PROXY]"`), "proxy []")
	w.contains(shell("cat; echo stdin is closed"), "stdin is closed")
	w.contains(w.chatLines(addMCP("mine", obj{"command": "toy"}), "y", "mcp_mine__where {}", `ManageTools {"action":"remove_mcp","name":"mine"}`), "Added mine", " /workspace")
	w.awaitContainers(foreign)

	w.reconfigure("tools.json", obj{"sandbox": obj{"mode": "docker", "image": "toy", "timeoutSeconds": 1}})
	w.contains(shell("sleep 600"), "timed out")
	w.awaitContainers(foreign)
}
