package metrics

import (
	"context"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/sessions"
)

// troubled returns metrics that have every series.
func troubled() *Metrics {
	m := New(Sources{
		Load:       func() (int, int) { return 0, 0 },
		Connectors: func() []connectors.Status { return []connectors.Status{{Name: "web"}} },
		FreeBytes:  func() (uint64, error) { return 1, nil },
		Models:     func() []string { return nil },
		Troubles: func(context.Context) []health.Trouble {
			return []health.Trouble{{Part: health.Outbox}, {Part: health.Model}}
		},
	})
	m.Turn("web", "done", 1)
	m.Tokens("main", sessions.Usage{})
	m.Call("shell", "ok")
	m.Cost("main", 1, 1)
	return m
}

func TestAlertRulesNameSeriesAndLabelsThatExist(t *testing.T) {
	rules, err := os.ReadFile("../../../deploy/alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	page := httptest.NewRecorder()
	troubled().ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	alerts := strings.Split(string(rules), "- alert:")[1:]
	if len(alerts) == 0 {
		t.Fatal("there are no rules")
	}
	for _, alert := range alerts {
		samples := `instance="" job=""` // which Prometheus adds
		for _, name := range regexp.MustCompile(`parley_\w+`).FindAllString(alert, -1) {
			sample := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(page.Body.String())
			if sample == "" {
				t.Errorf("there is no series %s", name)
			}
			samples += sample
		}
		for _, used := range regexp.MustCompile(`\$labels\.(\w+)|\{(\w+)="`).FindAllStringSubmatch(alert, -1) {
			if name := used[1] + used[2]; !strings.Contains(samples, name+`="`) {
				t.Errorf("the label %s is not in %s", name, samples)
			}
		}
	}
}

func TestALabelStaysText(t *testing.T) {
	m := troubled()
	m.Tokens("a \"b\"} 1\n{模型\\", sessions.Usage{Input: 7})
	page := httptest.NewRecorder()
	m.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	if want := `parley_tokens_total{kind="input",model="a \"b\"} 1\n{模型\\"} 7` + "\n"; !strings.Contains(page.Body.String(), want) {
		t.Errorf("%s is not in:\n%s", want, page.Body)
	}
}

func TestEverySeriesHasHelp(t *testing.T) {
	m := troubled()
	page := httptest.NewRecorder()
	m.ServeWithCosts(page, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	for name, text := range help {
		if !strings.Contains(page.Body.String(), "# HELP "+name+" "+text+"\n") {
			t.Errorf("%s has no help", name)
		}
	}
	if got := strings.Count(page.Body.String(), "# HELP parley_"); got != len(help) {
		t.Errorf("there are %d series, and help for %d", got, len(help))
	}
}
