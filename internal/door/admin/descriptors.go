package admin

import (
	"context"
	"net/http"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules/operator"
)

// The Envoy service has no clients, only descriptors. One that is in a top list can be shown and reset.
const descriptorKind = "descriptor"

// descriptorsOf returns, by rule, the counters of the Envoy service that a request's label stands for.
func (h *Handler) descriptorsOf(request KeyRequest) map[string]flyball.Charge {
	limits, counters := h.policy.Load().Descriptors, map[string]flyball.Charge{}
	for _, seen := range h.Recorder.Sightings(strings.TrimSpace(request.Client)) {
		if limit, ok := limits[seen.Rule]; ok && (request.Rule == "" || request.Rule == seen.Rule) {
			counters[seen.Rule] = limit.For(seen.Key)
		}
	}
	return counters
}

func (h *Handler) reportDescriptors(ctx context.Context, request KeyRequest, counters map[string]flyball.Charge) (Report, error) {
	policy := h.policy.Load()
	var standings []operator.Standing
	for _, rule := range policy.Rules {
		charge, ok := counters[rule.Name]
		if !ok {
			continue
		}
		results := make([]flyball.Result, 1)
		_, err := policy.Engine.Limiter().Decide(ctx, 0, []flyball.Charge{charge.As(flyball.Check)}, results)
		if err != nil {
			return Report{}, err
		}
		standings = append(standings, operator.Standing{Rule: rule.Name, Limit: charge.Limit, Shadow: rule.Shadow, Result: results[0]})
	}
	return h.reportOf(operator.Who{Label: strings.TrimSpace(request.Client), Kind: descriptorKind}, standings), nil
}

func (h *Handler) changeDescriptors(
	ctx context.Context, r *http.Request, name string, request KeyRequest, counters map[string]flyball.Charge,
) (Report, error) {
	if name != "reset" {
		return Report{}, invalid("that is a descriptor of the Envoy service, which can be reset but has no bans or overrides")
	}
	for rule, charge := range counters {
		err := h.policy.Load().Engine.Limiter().Reset(ctx, charge)
		if h.audit(r, Action{Action: name, Client: strings.TrimSpace(request.Client), Rule: rule}, err); err != nil {
			return Report{}, err
		}
	}
	return h.reportDescriptors(ctx, request, counters)
}
