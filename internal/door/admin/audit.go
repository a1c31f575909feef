package admin

import (
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/flyball/flyball/internal/rules/operator"
)

// keptActions is how many actions the dashboard can list. The log has them all.
const keptActions = 50

// An Action is something that an operator did.
type Action struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"` // It is the peer's address.
	Action string    `json:"action"`
	Client string    `json:"client"`
	Rule   string    `json:"rule,omitempty"`
	Limit  string    `json:"limit,omitempty"`
	For    string    `json:"for,omitempty"`
	Amount string    `json:"amount,omitempty"` // Only a top-up has an amount and an id.
	ID     string    `json:"id,omitempty"`
	Error  string    `json:"error,omitempty"`
}

func (h *Handler) audit(r *http.Request, a Action, err error) {
	a.At, a.By = time.Now(), r.RemoteAddr
	level := slog.LevelInfo
	if err != nil {
		a.Error, level = err.Error(), slog.LevelError
	}
	fields := []slog.Attr{
		slog.String("action", a.Action), slog.String("client", a.Client), slog.String("rule", a.Rule),
		slog.String("limit", a.Limit), slog.String("for", a.For), slog.String("amount", a.Amount), slog.String("id", a.ID),
		slog.String("by", a.By), slog.String("error", a.Error),
	}
	fields = slices.DeleteFunc(fields, func(f slog.Attr) bool { return f.Value.String() == "" })
	h.Log.LogAttrs(r.Context(), level, "admin action", fields...)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.actions = append([]Action{a}, h.actions[:min(len(h.actions), keptActions-1)]...)
}

// briefInterventions is how many bans and overrides a dashboard gets each second, until it asks for all.
const briefInterventions = 100

// An Intervention is an operator's ban or override.
type Intervention struct {
	ID    string    `json:"id"`
	Label string    `json:"client"`
	Rule  string    `json:"rule,omitempty"`  // It is empty in a ban under all rules.
	Limit string    `json:"limit,omitempty"` // It is empty in a ban.
	Until time.Time `json:"until"`
}

// A KeyList is the answer to GET /v1/keys.
type KeyList struct {
	InForce []Intervention `json:"in_force"` // The soonest to end comes first.
	Total   int            `json:"total"`    // InForce may list fewer than this.
	Actions []Action       `json:"actions"`  // These are this instance's, with the latest first.

	// Degraded says that Redis is out of reach, so InForce holds only those that this instance last saw.
	Degraded bool `json:"degraded,omitempty"`
}

func (h *Handler) serveKeyList(w http.ResponseWriter, r *http.Request) {
	all := operator.Of(h.policy.Load().Engine).Interventions()
	list := KeyList{InForce: []Intervention{}, Total: len(all), Degraded: h.Store.Stats().Degraded}
	if r.URL.Query().Has("brief") {
		all = all[:min(len(all), briefInterventions)]
	}
	for _, found := range all {
		list.InForce = append(list.InForce, Intervention(found))
	}
	h.mu.Lock()
	list.Actions = append([]Action{}, h.actions...)
	h.mu.Unlock()
	writeJSON(w, http.StatusOK, list)
}
