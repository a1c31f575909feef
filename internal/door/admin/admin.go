// Package admin serves the operator's listener: health, metrics, the dashboard and the admin API.
package admin

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door/gateway/shed"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/observe/metrics"
	"github.com/flyball/flyball/internal/observe/traffic"
	"github.com/flyball/flyball/internal/rules"
)

// Options holds what lasts as long as the process.
type Options struct {
	Recorder   *traffic.Recorder
	Store      flyball.Store
	StoreWords string // It says where state is kept.
	Log        *slog.Logger
	Version    string
	Metrics    []metrics.Source // They are served beside those of the traffic, the store and the reloads.

	// Shedding, if set, returns the state of each upstream's shedder.
	Shedding func() map[string]shed.Stats

	// PolicyHash, if set, identifies the policy in force.
	PolicyHash func() string

	// Warnings, if set, returns what the operator should know, in plain sentences.
	Warnings func() []string

	// Ready reports whether the instance should be sent traffic.
	Ready func() bool
}

// A Policy holds what a reload replaces.
type Policy struct {
	Engine *rules.Engine

	// Descriptors holds the limit of each rule of the Envoy service.
	Descriptors map[string]flyball.Limit

	Token     string   // Without a token, only loopback may ask.
	ReadToken string   // This token may only read.
	Hosts     []string // The listener answers to these names, besides localhost.

	Settings []string // They are in plain words.
	Rules    []RuleWords
}

// RuleWords says in plain words what a rule does.
type RuleWords struct {
	Name   string `json:"name"`
	Words  string `json:"words"`
	Shadow bool   `json:"shadow,omitempty"`
}

// A Handler answers the admin listener.
type Handler struct {
	Options
	hostname string
	started  time.Time
	routes   *http.ServeMux
	policy   atomic.Pointer[Policy]

	mu      sync.Mutex
	reloads Reloads
	actions []Action // The latest comes first.
}

// Reloads describes the attempts to load the policy again.
type Reloads struct {
	Succeeded int       `json:"succeeded"`
	Failed    int       `json:"failed"`
	LoadedAt  time.Time `json:"loaded_at"` // It is when the policy in force was loaded.
	TriedAt   time.Time `json:"tried_at,omitzero"`
	Error     string    `json:"error,omitempty"` // It is why the last attempt failed.
}

// New returns a Handler.
func New(options Options, policy Policy) *Handler {
	h := &Handler{Options: options, started: time.Now(), routes: http.NewServeMux()}
	if h.PolicyHash == nil {
		h.PolicyHash = func() string { return "" }
	}
	if h.Warnings == nil {
		h.Warnings = func() []string { return []string{} }
	}
	h.hostname, _ = os.Hostname()
	h.reloads.LoadedAt = h.started
	h.policy.Store(&policy)

	h.routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { writePage(w, http.StatusOK) })
	h.routes.Handle("GET /metrics", h.metrics())
	h.routes.HandleFunc("GET /v1/status", h.serveStatus)
	h.routes.HandleFunc("GET /v1/traffic", h.serveTraffic)
	h.routes.HandleFunc("GET /v1/policy", h.servePolicy)
	h.routes.HandleFunc("GET /v1/keys", h.serveKeyList)
	h.routes.HandleFunc("POST /v1/keys/show", keyEndpoint(h.show))
	h.routes.HandleFunc("POST /v1/keys/grant", keyEndpoint(h.grant))
	h.routes.HandleFunc("POST /v1/keys/lift", keyEndpoint(h.lift))
	for name, act := range map[string]action{"reset": reset, "ban": ban, "unban": unban, "override": override, "forget": forget} {
		h.routes.HandleFunc("POST /v1/keys/"+name, h.change(name, act))
	}
	return h
}

// Reloaded puts a new policy in force.
func (h *Handler) Reloaded(policy Policy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.policy.Store(&policy)
	now := time.Now()
	h.reloads = Reloads{Succeeded: h.reloads.Succeeded + 1, Failed: h.reloads.Failed, LoadedAt: now, TriedAt: now}
}

// ReloadFailed records why the last good policy stays in force.
func (h *Handler) ReloadFailed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reloads.Failed++
	h.reloads.TriedAt, h.reloads.Error = time.Now(), err.Error()
}

func (h *Handler) reloadsSoFar() Reloads {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reloads
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setProtectiveHeaders(w.Header())
	switch {
	case r.URL.Path == "/readyz" && !h.Ready():
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	case r.URL.Path == "/readyz" || r.URL.Path == "/healthz":
		_, _ = w.Write([]byte("ok\n"))
	case h.policy.Load().admit(w, r):
		h.routes.ServeHTTP(w, r)
	}
}

func writeProblem(w http.ResponseWriter, status int, code, message string) {
	httpx.Refusal{Status: status, Code: code, Message: message}.Write(w)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
