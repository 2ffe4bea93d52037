package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	modeltest "github.com/parley/parley/internal/fake/model"
	"github.com/parley/parley/sessions"
)

var trafficSeed = flag.Uint64("seed", 1, "the seed of the crash and storm tests")

const (
	streamsPerChannel = 4
	// maxUnanswered bounds each stream's backlog, and so the load.
	maxUnanswered = 3
	// longParts is the number of paragraphs in a long answer, each a Telegram message of its own.
	longParts = 3
)

// A traffic is numbered jobs sent over Telegram, Feishu and Ask, with the model
// that answers them and a tool that counts its calls.
type traffic struct {
	*world
	rand    *rand.Rand
	streams []*trafficStream
	token   string
	// askPorts are asked in turn, as behind a proxy.
	askPorts []int
	asked    atomic.Int64
	// While stormy, the first try of some model steps fails, and the tool's server dies in some calls.
	stormy atomic.Bool

	mu      sync.Mutex
	effects map[int]int     // by job
	failed  map[string]bool // model steps that have had their failure
	jobs    int
}

// A trafficStream is one conversation.
type trafficStream struct {
	chat
	channel, log string
	sent         []int
	// refused are jobs that a full disk may have turned away, so that later ones passed them.
	refused map[int]bool
	// detached means that its jobs keep no order, and that its log does not have them as they were sent.
	detached bool
}

func init() { helpers["tally"] = runTally }

// runTally is an MCP server whose tool reports each call to the test. It claims
// to be read-only, which must not get it run again.
func runTally() {
	server := mcp.NewServer(&mcp.Implementation{Name: "tally", Version: "1"}, nil)
	type input struct {
		Job int `json:"job"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "count", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
			resp, err := http.Post(fmt.Sprint(os.Getenv("TALLY_URL"), "/", in.Job), "", nil)
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
				os.Exit(1)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "counted"}}}, nil, nil
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// newTraffic configures the world, and does not start it.
func newTraffic(w *world) *traffic {
	for _, platform := range []string{"telegram", "feishu"} {
		w.set(platform, obj{"busy": "queue"}) // each job is counted by its own answer
	}
	tr := &traffic{world: w, askPorts: []int{w.askPort}, rand: rand.New(rand.NewPCG(*trafficSeed, 0)), effects: map[int]int{}, failed: map[string]bool{}}
	tally := httptest.NewServer(http.HandlerFunc(tr.count))
	w.Cleanup(tally.Close)
	self, err := os.Executable()
	w.must(err)
	w.write("config/mcp.json", obj{"mcpServers": obj{"tally": obj{"command": self, "idleSeconds": 1,
		"env": obj{"PARLEY_TEST_HELPER": "tally", "TALLY_URL": tally.URL}}}})
	w.mainModel()["contextTokens"] = 24_000 // so that compactions are hit too
	w.model.Forget()
	w.model.Script(tr.answer)

	var telegramUsers []int64
	var feishuUsers []string
	for i := range int64(streamsPerChannel) {
		user, openID, session := 10+i, fmt.Sprint("ou_", i), fmt.Sprint("s", i)
		telegramUsers, feishuUsers = append(telegramUsers, user), append(feishuUsers, openID)
		tr.streams = append(tr.streams,
			&trafficStream{chat: w.telegramChat(user), channel: "telegram", log: fmt.Sprint("telegram__4242.", user)},
			&trafficStream{chat: w.feishuChat(openID), channel: "feishu", log: "feishu__cli_test.oc_p2p_" + openID},
			&trafficStream{chat: tr.askChat(session), channel: "ask", log: "mcp-ask__" + session})
	}
	for _, s := range tr.streams {
		s.refused = map[int]bool{}
	}
	w.set("telegram", obj{"allowFrom": telegramUsers})
	w.set("feishu", obj{"allowFrom": feishuUsers})
	w.save()
	tr.token = w.token("agent", "member")
	return tr
}

func (tr *traffic) count(w http.ResponseWriter, r *http.Request) {
	job, _ := strconv.Atoi(r.URL.Path[1:])
	tr.mu.Lock()
	tr.effects[job]++
	tr.mu.Unlock()
	if time.Sleep(time.Duration(job%8) * 10 * time.Millisecond); tr.stormy.Load() && job%5 == 0 {
		w.WriteHeader(http.StatusGone)
	}
}

var (
	jobPattern  = regexp.MustCompile(`job (\d+) (plain|tool|long|slow)`)
	partPattern = regexp.MustCompile(`answer (\d+) part (\d) of (\d)(?: \((.*?)\))?`)
)

func (tr *traffic) answer(r modeltest.Request) modeltest.Reply {
	found := jobPattern.FindStringSubmatch(r.Said())
	if isSummaryRequest(r) || found == nil {
		return modeltest.Reply{Text: "Jobs were done.", Delay: 50 * time.Millisecond}
	}
	if reply, is := aboutTasks(r); is {
		return reply
	}
	job, _ := strconv.Atoi(found[1])
	results := r.Results()
	if failure, fails := tr.modelFailure(job, len(results)); fails {
		return failure
	}
	reply := modeltest.Reply{Text: fmt.Sprintf("answer %d part 1 of 1", job), Delay: time.Duration(job%7) * 10 * time.Millisecond}
	switch kind := found[2]; {
	case kind == "tool" && len(results) == 0:
		reply.Text, reply.Calls = "", []modeltest.Call{{Name: "mcp_tally__count", Arguments: toJSON(obj{"job": job})}}
	case kind == "tool":
		reply.Text += " (" + regexp.MustCompile(`^counted$|outcome is unknown|not run|$`).FindString(results[0]) + ")"
	case kind == "slow": // long enough for a preview
		reply.Text, reply.Pace = strings.Repeat("hm ", 6)+reply.Text, 100*time.Millisecond
	case kind == "long":
		reply.Text = ""
		for i := range longParts {
			reply.Text += fmt.Sprintf("answer %d part %d of %d %s\n\n", job, i+1, longParts, strings.Repeat("and so on ", 390))
		}
	}
	return reply
}

func (tr *traffic) modelFailure(job, step int) (modeltest.Reply, bool) {
	failures := []modeltest.Reply{{Status: 500, Message: "oops"}, {Status: 429, RetryAfter: "1"},
		{Text: "breaks off", BreakOff: true}, {Text: "stalls here", Hold: make(chan struct{})}}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	key, pick := fmt.Sprint(job, "/", step), (job+step)%(3*len(failures))
	if !tr.stormy.Load() || tr.failed[key] || pick >= len(failures) {
		return modeltest.Reply{}, false
	}
	tr.failed[key] = true
	return failures[pick], true
}

// askChat is an agent that hands in its messages in order without waiting for
// the answers, and repeats each call with its requestId until it gets through.
func (tr *traffic) askChat(session string) chat {
	var (
		mu      sync.Mutex
		answers []string
		clients sync.WaitGroup
	)
	said, accepted := make(chan string, 2*maxUnanswered), make(chan string, 2*maxUnanswered)
	ctx := tr.Context()
	each := func(texts <-chan string, done func(text string) bool) {
		for {
			select {
			case <-ctx.Done():
				return
			case text := <-texts:
				for ctx.Err() == nil && !done(text) {
					time.Sleep(20 * time.Millisecond)
				}
			}
		}
	}
	clients.Go(func() {
		each(said, func(text string) bool {
			a := tr.tryAsk(ctx, obj{"message": text, "sessionId": session, "requestId": text, "waitSeconds": 0})
			if a.Status != "" {
				accepted <- text
			}
			return a.Status != ""
		})
	})
	clients.Go(func() {
		// With no message, the call cannot hand in again what was accepted and then lost.
		each(accepted, func(text string) bool {
			a := tr.tryAsk(ctx, obj{"message": "", "requestId": text})
			mu.Lock()
			defer mu.Unlock()
			ended := a.Status == "done" || a.Status == "failed"
			if ended {
				answers = append(answers, a.Text)
			}
			return ended
		})
	})
	tr.Cleanup(clients.Wait)
	return chat{tr.world, func(text string) { said <- text }, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(answers)
	}}
}

// tryAsk returns an answer with no status if the call did not get through.
func (tr *traffic) tryAsk(ctx context.Context, arguments obj) answer {
	port := tr.askPorts[int(tr.asked.Add(1))%len(tr.askPorts)]
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, mcpURL(port), strings.NewReader(askBody(arguments)))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Close = true
	resp, err := bearer(tr.token).RoundTrip(req)
	if err != nil {
		return answer{}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	var reply struct {
		Result struct{ StructuredContent answer }
	}
	for line := range strings.Lines(string(body)) {
		_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &reply) // other lines are framing
	}
	return reply.Result.StructuredContent
}

// A hearing is what the sender of a stream was told.
type hearing struct {
	// order has each job that got an answer or was set aside.
	order []int
	// parts lists the numbers of the parts of each answer, and whole says how many it should have.
	parts map[int][]int
	whole map[int]int
	// results is what the model was told of each tool call.
	results  map[int]string
	setAside map[int]bool
	// stopped counts the turns that a full disk ended.
	stopped int
	// stray are messages of no known kind, such as a preview that was left behind.
	stray []string
}

func (s *trafficStream) hear() hearing {
	h := hearing{parts: map[int][]int{}, whole: map[int]int{}, results: map[int]string{}, setAside: map[int]bool{}}
	number := func(s string) int {
		n, _ := strconv.Atoi(s)
		return n
	}
	for _, text := range s.heard() {
		var parts [][]string
		for _, paragraph := range strings.Split(text, "\n") {
			if part := partPattern.FindStringSubmatch(paragraph[:min(len(paragraph), 100)]); part != nil {
				parts = append(parts, part)
			}
		}
		switch {
		case strings.Contains(text, "so I set that message aside"):
			job := number(jobPattern.FindStringSubmatch(text)[1])
			h.order, h.setAside[job] = append(h.order, job), true
		case strings.Contains(text, "I had to stop because I could not save"):
			if h.stopped++; parts != nil { // what the model had said goes first
				job := number(parts[0][1])
				delete(h.parts, job)
				h.order = slices.DeleteFunc(h.order, func(other int) bool { return other == job })
			}
		case strings.Contains(text, "I could not save your message"), strings.Contains(text, "I cannot save the answer"):
		case parts == nil:
			h.stray = append(h.stray, text)
		default:
			for _, part := range parts {
				job := number(part[1])
				h.order, h.parts[job] = append(h.order, job), append(h.parts[job], number(part[2]))
				h.whole[job], h.results[job] = number(part[3]), part[4]
			}
		}
	}
	h.order = slices.Compact(h.order)
	return h
}

// unanswered counts the jobs whose sender still waits.
func (s *trafficStream) unanswered() int {
	h := s.hear()
	n := len(s.sent) - len(h.setAside) - h.stopped
	for job, parts := range h.parts {
		if slices.Contains(parts, h.whole[job]) {
			n--
		}
	}
	return n
}

// flow sends jobs for that long.
func (tr *traffic) flow(d time.Duration) {
	kinds := []string{"plain", "plain", "plain", "tool", "tool", "tool", "tool", "long", "long", "slow"}
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(15*time.Millisecond, time.Until(end))) {
		if s := tr.streams[tr.rand.IntN(len(tr.streams))]; s.unanswered() < maxUnanswered {
			tr.jobs++
			s.sent = append(s.sent, tr.jobs)
			s.say(fmt.Sprintf("job %d %s", tr.jobs, kinds[tr.rand.IntN(len(kinds))]))
		}
	}
}

// awaitAnswers waits until nothing is left to do, and then has each stream
// answer one more job, which whatever is still to be sent goes before.
func (tr *traffic) awaitAnswers() {
	tr.Helper()
	for _, last := range []bool{true, false} {
		for _, s := range tr.streams {
			for deadline := time.Now().Add(2 * patience); s.unanswered() > 0; time.Sleep(20 * time.Millisecond) {
				if time.Now().After(deadline) {
					h := s.hear()
					tr.Fatalf("%s: sent %v, and heard of %v and %q", s.log, s.sent, h.order, h.stray)
				}
			}
			if last {
				tr.jobs++
				s.sent = append(s.sent, tr.jobs)
				s.say(fmt.Sprintf("job %d plain", tr.jobs))
			}
		}
	}
}

// A trafficTally is what a run came to.
type trafficTally struct {
	Jobs, Answered, SetAside, StoppedByDisk               int
	Effects, OutcomeUnknown, NotRun, Compactions          int
	TelegramParts, RepeatedTelegramParts, UnfinishedCards int
}

// check holds the stopped server to its promises.
func (tr *traffic) check() trafficTally {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	sum := trafficTally{Jobs: tr.jobs, Effects: len(tr.effects)}
	for job, n := range tr.effects {
		if n != 1 {
			tr.Errorf("the side effect of job %d happened %d times", job, n)
		}
	}
	for _, m := range tr.feishu.Messages("") {
		if m.Streaming {
			sum.UnfinishedCards++
		}
	}
	for _, s := range tr.streams {
		h := s.hear()
		sum.Answered, sum.SetAside, sum.StoppedByDisk = sum.Answered+len(h.parts), sum.SetAside+len(h.setAside), sum.StoppedByDisk+h.stopped
		if len(h.stray) > 0 {
			tr.Errorf("%s: stray messages %.100q", s.log, h.stray)
		}
		if len(h.order)+h.stopped != len(s.sent) || slices.ContainsFunc(h.order, func(job int) bool { return !slices.Contains(s.sent, job) }) {
			tr.Errorf("%s: sent %v, but heard of %v and of %d stopped", s.log, s.sent, h.order, h.stopped)
		}
		if !s.detached {
			s.checkOrder("the answers", h.order)
			sum.Compactions += tr.checkLog(s, h)
		}
		for job, parts := range h.parts {
			once := slices.Compact(slices.Clone(parts))
			if s.channel == "telegram" {
				sum.TelegramParts, sum.RepeatedTelegramParts = sum.TelegramParts+len(once), sum.RepeatedTelegramParts+len(parts)-len(once)
				parts = once
			}
			if !slices.Equal(parts, []int{1, 2, 3}[:h.whole[job]]) || h.setAside[job] {
				tr.Errorf("%s: job %d got the parts %v of %d (set aside: %v)", s.log, job, parts, h.whole[job], h.setAside[job])
			}
			switch result, ran := h.results[job], tr.effects[job] > 0; {
			case result == "outcome is unknown":
				sum.OutcomeUnknown++
			case ran != (result == "counted"):
				tr.Errorf("%s: the model was told %q of job %d, whose effect happened %d times", s.log, result, job, tr.effects[job])
			case result == "not run":
				sum.NotRun++
			}
		}
	}
	return sum
}

func (s *trafficStream) checkOrder(what string, jobs []int) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job int) bool { return s.refused[job] })
	for i := 1; i < len(jobs); i++ {
		if jobs[i] <= jobs[i-1] {
			s.Errorf("%s: in %s, job %d follows job %d", s.log, what, jobs[i], jobs[i-1])
		}
	}
}

// checkLog wants whole lines in one chain, with each answered job asked and answered once.
func (tr *traffic) checkLog(s *trafficStream, h hearing) (compactions int) {
	var asked []int
	var parent string
	answers := map[int]int{}
	for line := range strings.Lines(tr.read(filepath.Join("sessions", s.log+".jsonl"))) {
		var e sessions.Entry
		tr.must(json.Unmarshal([]byte(line), &e))
		if parent != "" && (e.ParentUUID == nil || *e.ParentUUID != parent) {
			tr.Errorf("%s: this line does not follow %s: %.300s", s.log, parent, line)
		}
		var job int
		parent = e.UUID
		if text := e.Message.Content.Text(); e.IsCompactSummary {
			compactions++
		} else if _, err := fmt.Sscanf(text, "job %d", &job); err == nil && e.Type == sessions.User {
			asked = append(asked, job)
		} else if _, err := fmt.Sscanf(strings.TrimLeft(text, "hm "), "answer %d", &job); err == nil {
			answers[job]++
		}
	}
	s.checkOrder("the log", asked)
	for job := range h.parts {
		if !slices.Contains(asked, job) || answers[job] != 1 {
			tr.Errorf("%s: the log has %d answers to job %d, and its question: %v", s.log, answers[job], job, slices.Contains(asked, job))
		}
	}
	tr.contains(tr.run("sessions", "show", s.log), fmt.Sprint("answer ", s.sent[len(s.sent)-1]))
	return compactions
}
