//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// startLlama runs a real llama-server with a model whose replies are noise, and returns its URL.
func (w *world) startLlama(contextTokens int) string {
	server, weights, port := w.installed("conda/bin/llama-server"), filepath.Join(w.home, "tiny.gguf"), freePort()
	w.need("python3", exec.Command("python3", "testdata/tiny-gguf", weights).Run())
	cmd := exec.CommandContext(w.Context(), server, "--model", weights, "--host", "127.0.0.1", "--port", fmt.Sprint(port), "--offline",
		"--ctx-size", fmt.Sprint(contextTokens), "--parallel", "1", "--threads", "1", "--jinja", "--seed", "1", "--ignore-eos", "--api-key", "llamaCanaryToken")
	template, err := filepath.Abs("testdata/tools.jinja")
	w.must(err)
	cmd.Args = append(cmd.Args, "--chat-template-file", template)
	var output syncBuffer
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = w.env, w.home, &output, &output
	w.must(cmd.Start())
	w.Cleanup(func() {
		if _ = cmd.Wait(); w.Failed() {
			w.Logf("llama-server's log:\n%s", output.String())
		}
	})
	url := fmt.Sprint("http://127.0.0.1:", port)
	w.eventually("llama-server to start", func() bool {
		resp, err := http.Get(url + "/health")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return url
}

func TestInteropLlamaServer(t *testing.T) {
	for _, provider := range append([]string{"llama.cpp"}, httpProviders...) {
		t.Run(provider, func(t *testing.T) {
			w := newWorld(t)
			// Another model leaves a call and its result for the real server to judge.
			w.agent["models"].(obj)["llama"] = obj{"provider": provider, "baseUrl": w.startLlama(10240) + "/v1", "apiKey": "llamaCanaryToken", "model": "tiny", "maxOutputTokens": 16}
			w.agent["assistants"] = obj{"local": obj{"models": []string{"llama"}}}
			c := w.quietChat()
			c.ask(writeApples)
			c.ask("/assistant local")
			answers := func() int { return strings.Count(w.read(memberLog), `"model":"llama","prefix"`) }
			c.ask("hello")
			equal(w, "answers", answers(), 1)
			w.lacks(w.log.String(), "a model call failed")
			// Its tokens are characters, and only the tools make the prompt this long.
			w.contains(regexp.MustCompile(`llama: \d{4} in .*`).FindString(c.ask("/usage")), "16 out")

			c.showImage("a.png", 0) // it takes none
			equal(w, "answers", answers(), 2)

			// Parley believes in a far larger context, so only the server's error can tell it.
			for i := range 6 {
				c.ask(strings.Repeat("word", 500))
				equal(w, "answers", answers(), 3+i)
			}
			w.contains(w.log.String(), "exceeds the available context size")
			w.contains(w.read(memberLog), `"compact_boundary"`)

			w.contains(c.ask(strings.Repeat("长", 4000)), "does not fit")
			c.ask("hello")
			equal(w, "answers", answers(), 9)
		})
	}
}
