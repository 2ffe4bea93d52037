// Package metrics counts what Parley does, for Prometheus. No label names a person. It reads only its
// [Sources] and the process's own figures.
package metrics

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	// A fraction of the size of Prometheus's own client, which needs protobuf.
	"github.com/VictoriaMetrics/metrics"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/sessions"
)

// Sources are asked at each scrape.
type Sources struct {
	Load       func() (running, waiting int)
	Connectors func() []connectors.Status
	FreeBytes  func() (uint64, error)
	Models     func() []string
	Troubles   func(context.Context) []health.Trouble
}

// Metrics holds the counters, and serves them. It is safe for concurrent use.
type Metrics struct {
	sources Sources
	counted *metrics.Set
	costs   *metrics.Set
}

var help = map[string]string{
	"parley_turns_total":           "Turns that have ended.",
	"parley_turn_duration_seconds": "How long turns took.",
	"parley_turns_running":         "Turns in progress.",
	"parley_queue_depth":           "Messages that wait for their turn.",
	"parley_tokens_total":          "Tokens that models used; input includes cached.",
	"parley_cost_dollars_total":    "What models, embeddings and transcription cost, in US dollars.",
	"parley_unpriced_tokens_total": "Tokens whose cost is not known.",
	"parley_tool_calls_total":      "Tool calls; those of all MCP servers count as mcp.",
	"parley_connector_up":          "1 if the connector can receive.",
	"parley_outbox_stuck_replies":  "Replies that a bot has not been able to send.",
	"parley_outbox_stuck_seconds":  "The age of a bot's oldest stuck reply.",
	"parley_model_failed_calls":    "A model's calls that have failed since the last that worked.",
	"parley_model_failing_seconds": "The age of the first of a model's failed calls.",
	"parley_disk_free_bytes":       "Room on the disk that holds the data directory.",
	"parley_database_ok":           "1 if the database can be read, and its files are in place.",
}

var turnSeconds = metrics.ExponentialBuckets(0.125, 2, 13)

// New returns metrics at zero.
func New(s Sources) *Metrics {
	metrics.ExposeMetadata(true)
	return &Metrics{sources: s, counted: metrics.NewSet(), costs: metrics.NewSet()}
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name, value string) string { return name + `="` + escaper.Replace(value) + `"` }

func series(name string, labels ...string) string {
	return name + "{" + strings.Join(labels, ",") + "}"
}

func (m *Metrics) add(n int, name string, labels ...string) {
	m.counted.GetOrCreateCounter(series(name, labels...)).Add(max(n, 0))
}

// Turn counts a turn's end.
func (m *Metrics) Turn(channel, status string, took time.Duration) {
	channel = label("channel", channel)
	m.add(1, "parley_turns_total", channel, label("status", status))
	m.counted.GetOrCreatePrometheusHistogramExt(series("parley_turn_duration_seconds", channel), turnSeconds).Update(took.Seconds())
}

// Tokens counts a model call.
func (m *Metrics) Tokens(model string, u sessions.Usage) {
	model = label("model", model)
	m.add(u.Input, "parley_tokens_total", `kind="input"`, model)
	m.add(u.Output, "parley_tokens_total", `kind="output"`, model)
	m.add(u.Cached, "parley_tokens_total", `kind="cached"`, model)
}

// Cost counts a charge. A counter cannot fall, so a correction downwards is left out.
func (m *Metrics) Cost(model string, dollars float64, unpricedTokens int) {
	model = label("model", model)
	m.costs.GetOrCreateFloatCounter(series("parley_cost_dollars_total", model)).Add(max(dollars, 0))
	m.costs.GetOrCreateCounter(series("parley_unpriced_tokens_total", model)).Add(max(unpricedTokens, 0))
}

// Call counts a tool call. Names that others can make up are not kept.
func (m *Metrics) Call(tool, outcome string) {
	if outcome == "unavailable" {
		tool = "unknown"
	} else if strings.HasPrefix(tool, "mcp_") {
		tool = "mcp"
	}
	m.add(1, "parley_tool_calls_total", label("outcome", outcome), label("tool", tool))
}

// ServeHTTP serves all but the costs.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.serve(w, r, m.counted) }

// ServeWithCosts serves all.
func (m *Metrics) ServeWithCosts(w http.ResponseWriter, r *http.Request) {
	m.serve(w, r, m.counted, m.costs)
}

func (m *Metrics) serve(w http.ResponseWriter, r *http.Request, counters ...*metrics.Set) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	var own strings.Builder
	for _, set := range counters {
		set.WritePrometheus(&own)
	}
	m.writeGauges(&own)
	m.writeTroubles(r.Context(), &own)
	for line := range strings.Lines(own.String()) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "# HELP "); ok { // which the library leaves empty
			line = "# HELP " + name + " " + help[name] + "\n"
		}
		_, _ = io.WriteString(w, line) // the scraper may have gone
	}
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
}

func (m *Metrics) writeGauges(w io.Writer) {
	gauges := metrics.NewSet()
	running, waiting := m.sources.Load()
	gauges.NewGauge("parley_turns_running", nil).Set(float64(running))
	gauges.NewGauge("parley_queue_depth", nil).Set(float64(waiting))
	if free, err := m.sources.FreeBytes(); err == nil {
		gauges.NewGauge("parley_disk_free_bytes", nil).Set(float64(free))
	}
	for _, c := range m.sources.Connectors() {
		if c.State == connectors.Elsewhere {
			continue
		}
		up := gauges.GetOrCreateGauge(series("parley_connector_up", label("connector", c.Name)), nil)
		if c.State == connectors.Running {
			up.Set(1)
		}
	}
	gauges.WritePrometheus(w)
}

// writeTroubles has a count for every bot and model, and an age and cause for those in trouble.
func (m *Metrics) writeTroubles(ctx context.Context, w io.Writer) {
	gauges := metrics.NewSet()
	set := func(value int, name string, labels ...string) {
		gauges.GetOrCreateGauge(series(name, labels...), nil).Set(float64(value))
	}
	for _, c := range m.sources.Connectors() {
		if isBot := strings.Contains(c.Name, ":"); isBot {
			set(0, "parley_outbox_stuck_replies", label("connector", c.Name))
		}
	}
	for _, name := range m.sources.Models() {
		set(0, "parley_model_failed_calls", label("model", name))
	}
	databaseOK := gauges.NewGauge("parley_database_ok", nil)
	databaseOK.Set(1)
	for _, t := range m.sources.Troubles(ctx) {
		switch cause := label("cause", t.Cause); t.Part {
		case health.Outbox:
			set(t.Count, "parley_outbox_stuck_replies", label("connector", t.Name))
			set(t.AgeSeconds, "parley_outbox_stuck_seconds", cause, label("connector", t.Name))
		case health.Model:
			set(t.Count, "parley_model_failed_calls", label("model", t.Name))
			set(t.AgeSeconds, "parley_model_failing_seconds", cause, label("model", t.Name))
		case health.Database:
			databaseOK.Set(0)
		}
	}
	gauges.WritePrometheus(w)
}
