package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/door/admin"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
)

func (f *fixture) series() []string {
	return regexp.MustCompile(`(?m)^flyball_\S+`).FindAllString(f.get("/metrics"), -1)
}

func TestMetricsCountByRulePlanAndOutcome(t *testing.T) {
	f := newFixture(t)
	f.send(5, "/v1/a", "X-API-Key: "+acmeKey)
	f.send(3, "/v1/a", "Peer: 192.0.2.1")
	f.send(1, "/v1/a", "Peer: 198.51.100.1")
	f.send(2, "/health")
	f.act("ban", admin.KeyRequest{Client: "192.0.2.2", For: "1h"})
	f.send(3, "/v1/a", "Peer: 192.0.2.2")
	f.send(1, "/unlimited", "Peer: 192.0.2.2")

	engine := f.policy.Engine
	request := door.RequestOf(engine, newRequest(http.MethodGet, "/other", ""), rules.Gateway)
	engine.Begin(context.Background(), &request).End(rules.Ending{How: observe.Unserved, Shed: true})

	wantAll(t, f.get("/metrics"),
		`flyball_decisions_total{outcome="allowed",plan="free",rule="api"} 3`+"\n",
		`flyball_decisions_total{outcome="refused",plan="free",rule="api"} 2`+"\n",
		`flyball_decisions_total{outcome="refused",plan="anonymous",rule="api"} 1`+"\n",
		`flyball_decisions_total{outcome="banned",plan="anonymous",rule="api"} 3`+"\n",
		`flyball_decisions_total{outcome="allowed",plan="free",rule="org"} 3`+"\n",
		`flyball_decisions_total{outcome="shadow_refused",plan="free",rule="trial"} 4`+"\n",
		`flyball_decisions_total{outcome="shed",plan="anonymous",rule="gateway/shed"} 1`+"\n",
		`flyball_requests_total{outcome="allowed"} 5`+"\n",
		`flyball_requests_total{outcome="shed"} 1`+"\n",
		`flyball_requests_total{outcome="refused"} 3`+"\n",
		`flyball_requests_total{outcome="banned"} 4`+"\n",
		`flyball_requests_total{outcome="blocked"} 1`+"\n",
		`flyball_requests_total{outcome="exempt"} 2`+"\n",
		"flyball_store_keys 6\n")
	if n := f.Recorder.Requests(observe.ShadowRefused); n != 3 {
		t.Errorf("shadow rules would have refused %d admitted requests, want 3", n)
	}
}

func TestLatencyBuckets(t *testing.T) {
	f := newFixture(t)
	f.Recorder.Observe(&observe.Event{DecisionTime: 1023 * time.Nanosecond})
	f.Recorder.Observe(&observe.Event{DecisionTime: 1024 * time.Nanosecond})
	f.Recorder.Observe(&observe.Event{DecisionTime: time.Minute})
	wantAll(t, f.get("/metrics"), `seconds_bucket{le="5.11e-07"} 0`, `seconds_bucket{le="1.023e-06"} 1`,
		`seconds_bucket{le="1.073741823"} 2`, `seconds_bucket{le="+Inf"} 3`, "flyball_decision_duration_seconds_sum 60.000002047\n")
}

func TestSeriesDependOnThePolicyAlone(t *testing.T) {
	f := newFixture(t)
	before := f.series()
	for i := range 3000 {
		f.send(2, "/web/", fmt.Sprint("X-Session: ", i), fmt.Sprintf("Peer: 10.0.%d.%d", i/256, i%256))
	}
	f.send(9, "/v1/a", "X-API-Key: "+acmeKey)
	if after := f.series(); !slices.Equal(before, after) {
		t.Errorf("%d series became %d", len(before), len(after))
	}
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	problems, err := promlint.New(strings.NewReader(newFixture(t).get("/metrics"))).Lint()
	if err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

var (
	selector = regexp.MustCompile(`(flyball_\w+)(?:\{(.*?)\})?`)
	grouping = regexp.MustCompile(`by \((.*?)\)`)
)

// unreal returns the selectors in text that match none of the series.
func unreal(text string, series []string) (missing []string) {
	for _, found := range selector.FindAllStringSubmatch(text, -1) {
		if !slices.ContainsFunc(series, func(s string) bool {
			name, labels, _ := strings.Cut(s, "{")
			return name == found[1] && strings.Contains(labels, found[2])
		}) {
			missing = append(missing, found[0])
		}
	}
	return missing
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAlertsNameOnlyRealMetrics(t *testing.T) {
	series, alerts := newFixture(t).series(), readFile(t, "../../../deploy/prometheus/alerts.yaml")
	if missing := unreal(alerts, series); len(missing) > 0 || !selector.MatchString(alerts) {
		t.Errorf("the alerts name %q", missing)
	}
	if missing := unreal(`flyball_store_key + flyball_requests_total{outcome="nope"}`, series); len(missing) != 2 {
		t.Errorf("of two invented selectors, the check finds %q", missing)
	}
	for _, found := range grouping.FindAllStringSubmatch(alerts, -1) {
		for label := range strings.SplitSeq(found[1], ", ") {
			if label != "job" && label != "instance" && !strings.Contains(strings.Join(series, ""), label+`="`) {
				t.Errorf("the alerts group by %q", label)
			}
		}
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual := readFile(t, "../../../docs/reference/operations.md")
	for _, found := range regexp.MustCompile(`# TYPE (flyball_\w+)`).FindAllStringSubmatch(newFixture(t).get("/metrics"), -1) {
		if !strings.Contains(manual, "`"+found[1]+"`") {
			t.Errorf("the manual lacks %s", found[1])
		}
	}
}
