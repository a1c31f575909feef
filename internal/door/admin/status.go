package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/flyball/flyball/internal/door/gateway/shed"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/observe/traffic"
)

// These bound how much of a large policy and its clients /v1/traffic lists.
const (
	listedRules   = 40
	listedClients = 10
)

type status struct {
	Version   string      `json:"version"`
	Instance  string      `json:"instance"`
	StartedAt time.Time   `json:"started_at"`
	Now       time.Time   `json:"now"`
	Ready     bool        `json:"ready"`
	Store     storeStatus `json:"store"`
	Reloads   Reloads     `json:"reloads"`

	PolicyHash string   `json:"policy_hash"`
	Warnings   []string `json:"warnings"`
	ReadOnly   bool     `json:"read_only"` // The caller's token cannot change anything.

	Shedding map[string]shed.Stats `json:"shedding,omitempty"` // It is keyed by upstream.

	Requests  map[string]uint64 `json:"requests"`
	Decisions total             `json:"decision_nanoseconds"`
}

type storeStatus struct {
	Words      string `json:"words"`
	Shared     bool   `json:"shared"`
	Degraded   bool   `json:"degraded"`
	Instances  int    `json:"instances"`
	Keys       int64  `json:"keys"`
	Evicted    int64  `json:"evicted"`
	RoundTrips total  `json:"round_trip_microseconds"`
	Batches    total  `json:"batch_calls"`

	FileFailing bool `json:"file_failing"`
	FileDamaged bool `json:"file_damaged"`
}

// A total counts from the start. The difference of two gives the mean for the time between them.
type total struct {
	Count uint64 `json:"count"`
	Sum   uint64 `json:"sum"`
}

func totalOf(h core.Histogram) total {
	t := total{Sum: h.Sum}
	for _, n := range h.Counts {
		t.Count += n
	}
	return t
}

func (h *Handler) serveStatus(w http.ResponseWriter, r *http.Request) {
	stats := h.Store.Stats()
	token := h.policy.Load().Token
	requests := map[string]uint64{}
	for _, outcome := range observe.RequestVerdicts {
		requests[outcome.String()] = h.Recorder.Requests(outcome)
	}
	writeJSON(w, http.StatusOK, status{
		Version: h.Version, Instance: h.hostname, StartedAt: h.started, Now: time.Now(), Ready: h.Ready(),
		Store: storeStatus{
			Words: h.StoreWords, Shared: stats.Shared, Degraded: stats.Degraded, Instances: stats.Instances,
			Keys: stats.Keys, Evicted: stats.Evicted, RoundTrips: totalOf(stats.RoundTrips), Batches: totalOf(stats.BatchSizes),
			FileFailing: stats.StateFile.Failing, FileDamaged: stats.StateFile.Damaged,
		},
		Shedding: h.shedding(), PolicyHash: h.PolicyHash(), Warnings: h.Warnings(),
		ReadOnly: token != "" && !httpx.Bears(r, token),
		Reloads:  h.reloadsSoFar(), Requests: requests, Decisions: totalOf(h.Recorder.Latencies()),
	})
}

func (h *Handler) serveTraffic(w http.ResponseWriter, r *http.Request) {
	rule := r.FormValue("rule")
	span, known := map[string]traffic.Span{"5m": traffic.FiveMinutes, "1h": traffic.Hour}[cmp.Or(r.FormValue("span"), "5m")]
	if !known {
		writeProblem(w, http.StatusBadRequest, "bad_request", "The span is 5m or 1h.")
		return
	}
	series, known := h.Recorder.Series(rule, span)
	if !known {
		writeProblem(w, http.StatusNotFound, "unknown_rule", "The policy has no rule of that name.")
		return
	}
	writeJSON(w, http.StatusOK, struct {
		Series     traffic.Series `json:"series"`
		LastMinute traffic.Minute `json:"last_minute"`
		Top        traffic.Top    `json:"top"`
	}{series, h.Recorder.LastMinute(listedRules), h.Recorder.Top(rule, listedClients)})
}

func (h *Handler) servePolicy(w http.ResponseWriter, _ *http.Request) {
	p := h.policy.Load()
	writeJSON(w, http.StatusOK, struct {
		Source   string      `json:"source"`
		Settings []string    `json:"settings,omitempty"`
		Rules    []RuleWords `json:"rules,omitempty"`
	}{p.Engine.File().Path, p.Settings, p.Rules})
}
