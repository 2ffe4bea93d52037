package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// The Telegram users whose jobs come by a hook, and are done in the background.
const hookUser, taskUser = 20, 21

const inBackground = ", in the background"

// addDetached adds a stream of tool jobs that are not answered as a person's messages are, one after another.
func (tr *traffic) addDetached(user int64, say func(job string)) {
	section := tr.connectors["telegram"].(obj)
	section["allowFrom"] = append(section["allowFrom"].([]int64), user)
	tr.telegram.Open(user)
	all := tr.telegramChat(user)
	heard := func() []string {
		return slices.DeleteFunc(all.heard(), func(text string) bool { return text == "started" })
	}
	asToolJob := func(text string) { say("job " + jobPattern.FindStringSubmatch(text)[1] + " tool") }
	tr.streams = append(tr.streams, &trafficStream{chat: chat{tr.world, asToolJob, heard}, channel: "telegram",
		log: fmt.Sprint("telegram__4242.", user), refused: map[int]bool{}, detached: true})
}

func (tr *traffic) addTasks() {
	tr.addDetached(taskUser, func(job string) { tr.telegramChat(taskUser).say(job + inBackground) })
}

// aboutTasks answers the turns that start a task and that report on it. The task's own is as any other.
func aboutTasks(r modeltest.Request) (_ modeltest.Reply, is bool) {
	said := r.Said()
	switch job, delegated := strings.CutSuffix(strings.TrimSpace(said), inBackground); {
	case strings.Contains(said, "[The background task"):
		_, result, _ := strings.Cut(said, "```\n")
		return modeltest.Reply{Text: strings.TrimSuffix(strings.TrimSpace(result), "```")}, true
	case delegated && len(r.Results()) == 0:
		return modeltest.Reply{Calls: []modeltest.Call{{Name: "delegate", Arguments: toJSON(obj{"task": job, "background": true})}}}, true
	case delegated:
		return modeltest.Reply{Text: "started"}, true
	}
	return modeltest.Reply{}, false
}

// addHook repeats each request under its key until it is accepted, as a monitor does.
func (tr *traffic) addHook() {
	to := fmt.Sprint("telegram:", hookUser)
	tr.connectors["hooks"] = obj{"jobs": obj{"secret": hookSecret, "to": to, "as": to, "prompt": "Do it.", "tools": []string{"mcp_tally__count"}, "perMinute": 10_000}}
	var posting sync.WaitGroup
	tr.Cleanup(posting.Wait)
	tr.addDetached(hookUser, func(job string) {
		posting.Go(func() {
			for tr.Context().Err() == nil && !tr.tryHook(job) {
				time.Sleep(20 * time.Millisecond)
			}
		})
	})
}

func (tr *traffic) tryHook(job string) bool {
	req, _ := http.NewRequestWithContext(tr.Context(), http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/hooks/jobs", tr.webPort), strings.NewReader(job))
	req.Header.Set("Idempotency-Key", job)
	req.Close = true
	resp, err := bearer(hookSecret).RoundTrip(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusAccepted
}
