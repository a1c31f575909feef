package rules

import (
	"context"
	"fmt"
	"slices"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
)

// Terms are what a named charge was made under. Its settlement keeps them, whatever has become of the client.
type Terms struct {
	Plan  string
	Cycle config.CycleStart
}

// TermsOf returns the terms of one of the arguments of BeginNamed.
func (t *Ticket) TermsOf(input int) Terms {
	client := &t.named[input].client
	return Terms{t.engine.plans[t.engine.IndexOfPlan(client.Plan)], client.Cycle}
}

// A Settlement corrects one charge of an earlier BeginNamed.
type Settlement struct {
	Limit        flyball.Limit // It is zero if the charge is unlimited.
	Paid, Actual int64

	// Lapsed says that the rule no longer counts where it did at the check, so there is nothing to correct.
	Lapsed bool

	namedCharge
	quota flyball.Limit // It gives an unlimited charge its period.
}

// IsTallied reports whether the charge is unlimited, and so is corrected only in the decision log.
func (e *Engine) IsTallied(s *Settlement) bool {
	return e.reporting.tallies && s.Limit == flyball.Limit{}
}

// IsEnforced reports whether the charge is to a limit that can refuse.
func (s *Settlement) IsEnforced() bool { return s.Limit != flyball.Limit{} && !s.rule.Shadow }

// ChargeTo has the settlement reported under the caller of another charge of the same check.
func (s *Settlement) ChargeTo(other *Settlement) {
	s.client, s.name, s.address = other.client, other.name, other.address
}

// SettlementOf returns where BeginNamed put n under those terms, without asking the store. Its Actual is n's cost.
func (e *Engine) SettlementOf(n Named, terms Terms) (Settlement, error) {
	if slices.Contains(e.plans, terms.Plan) { // A reload may have removed it.
		n.Plan = terms.Plan
	}
	t := e.newTicket()
	defer ticketPool.Put(t)
	if err := e.addNamed(context.Background(), &n, 0, t); err != nil {
		return Settlement{}, fmt.Errorf("%w: %w", ErrBadCharge, err)
	}
	if terms.Cycle != 0 {
		t.moveToCycle(0, terms.Cycle)
	}
	charge := &t.named[0]
	s := Settlement{Actual: charge.cost, namedCharge: *charge, quota: charge.rule.anyQuota(&charge.client)}
	if len(t.Charges) > 0 {
		s.Limit = t.Charges[0].Limit
	}
	return s, nil
}

// Label implements [observe.Labeler].
func (s *Settlement) Label(int) string { return keys.Label(s.rule.Rule, s.key) }

// Settling returns what corrects charges of the call that receipt stands for, and then emits an event for each.
func (e *Engine) Settling(receipt core.Receipt, settlements []Settlement) core.Settlement {
	var corrections []core.Charge
	for _, s := range settlements {
		if s.Limit != (flyball.Limit{}) && !s.Lapsed {
			corrections = append(corrections, core.Correction(core.Limit(s.Limit), s.key, s.Paid, s.Actual))
		}
	}
	emit := func(results []core.Result) {
		for _, s := range settlements {
			if s.Lapsed {
				s.warnOfLapse(e)
				continue
			}
			var result core.Result
			if s.Limit != (flyball.Limit{}) {
				result, results = results[0], results[1:]
			}
			if e.options.Observe != nil {
				e.options.Observe(new(s.event(e, receipt, result)))
			}
		}
	}
	return core.Settlement{Store: e.store, Of: receipt, Corrections: corrections, Done: emit}
}

func (s *Settlement) warnOfLapse(e *Engine) {
	currency := s.rule.Currency()
	e.log.Warn("a cost was not settled, because its limit has changed since the check, so the estimate stands",
		"rule", s.rule.Name, "key", s.Label(0), "estimate", currency.Format(s.Paid), "actual", currency.Format(s.Actual))
}
