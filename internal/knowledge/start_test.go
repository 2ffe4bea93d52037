package knowledge

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// compareStarts starts the binary on a data directory and on an empty one by turns, and reports the medians.
func compareStarts(b *testing.B, data string) {
	binary := filepath.Join(b.TempDir(), "parley.exe")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/parley").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	dirs := map[string]string{"ms-with-handbook": data, "ms-without": b.TempDir()}
	took := map[string][]time.Duration{}
	for _, dir := range dirs {
		timeToFirstPoll(b, binary, dir, os.Interrupt) // the first start sets the directory up
	}
	for b.Loop() {
		for unit, dir := range dirs {
			took[unit] = append(took[unit], timeToFirstPoll(b, binary, dir, os.Kill))
			afterKill := unit + "-after-kill"
			took[afterKill] = append(took[afterKill], timeToFirstPoll(b, binary, dir, os.Interrupt))
		}
	}
	for unit, times := range took {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
	}
}

// timeToFirstPoll starts the server, and then ends it with a signal.
func timeToFirstPoll(b *testing.B, binary, data string, end os.Signal) time.Duration {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	telegram := telegramtest.New(4242)
	defer telegram.Close()
	connectors := fmt.Sprintf(`{"web":{"enabled":false},"mcp":{"enabled":false},"telegram":{"botToken":%q,"apiUrl":%q,"owners":[1]}}`, telegram.Token, telegram.URL)
	must(os.MkdirAll(filepath.Join(data, "config"), 0o700))
	must(os.WriteFile(filepath.Join(data, "config", "connectors.json"), []byte(connectors), 0o600))
	server := exec.Command(binary, "--data", data, "serve")
	server.Env = []string{"HOME=" + filepath.Dir(binary)}
	began := time.Now()
	must(server.Start())
	defer func() {
		if server.Process.Signal(end) != nil { // Windows can only kill
			_ = server.Process.Kill()
		}
		_ = server.Wait()
	}()
	for len(telegram.Calls("getUpdates")) == 0 {
		if time.Since(began) > 10*time.Second {
			b.Fatal("the server never polled")
		}
		time.Sleep(200 * time.Microsecond)
	}
	return time.Since(began)
}
