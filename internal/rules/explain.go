package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/config"
)

// A Pass is a rule whose route matches a request, but which does not charge it.
type Pass struct {
	Rule   *config.Rule
	Reason string
}

// Passes returns the rules that pass req over. Match must have filled in t for it.
func (t *Ticket) Passes(req *Request) (passes []Pass) {
	if t.Verdict != observe.Allowed {
		return nil
	}
	for i, c := range t.candidates {
		r := c.rule
		if i > 0 && t.candidates[i-1].rule == r || slices.ContainsFunc(t.Met, func(m Met) bool { return m.Rule == r.index }) {
			continue
		}
		reason := "unlimited for this client"
		if r.except.Covers(&t.target) {
			reason = "the route is under except"
		} else if r.forLLM && isFreeCall(req) {
			reason = "the call runs no model"
		} else if !r.applies(req, t) {
			reason = "a condition under when does not hold"
		}
		passes = append(passes, Pass{r.Rule, reason})
	}
	return passes
}

// LimitText returns a limit in a few words, such as "100/min, token_bucket, burst 20".
func LimitText(limit flyball.Limit) string {
	spec := limit.Spec()
	rate := config.Rate{Count: spec.Limit, Currency: core.CurrencyOf(limit), Period: spec.Period, Calendar: spec.Calendar}
	switch {
	case limit == flyball.Limit{}:
		return "unlimited"
	case spec.Algorithm == flyball.AlgorithmConcurrent:
		return fmt.Sprintf("%d in flight", spec.Limit)
	case !spec.CycleStart.IsZero():
		return fmt.Sprintf("%v, in cycles from %s", rate, spec.CycleStart.In(cmp.Or(spec.Zone, time.UTC)).Format("2006-01-02 15:04 MST"))
	case spec.Calendar != "":
		return fmt.Sprintf("%v, by the calendar in %v", rate, spec.Zone)
	case spec.Algorithm == flyball.AlgorithmLeakyBucket:
		return fmt.Sprintf("%v, %s, queue %d", rate, spec.Algorithm, max(limit.Capacity()-1, 0))
	case spec.Burst > 0:
		return fmt.Sprintf("%v, %s, burst %s", rate, spec.Algorithm, rate.Currency.Compact(spec.Burst))
	}
	return fmt.Sprintf("%v, %s", rate, spec.Algorithm)
}
