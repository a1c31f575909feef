package rules

import (
	"slices"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// meet adds the charges of a rule that applies.
func (e *Engine) meet(r *rule, req *Request, t *Ticket) {
	a := e.allowanceOf(r, t.PlanIndex, &t.Client)
	if !a.limited() && len(t.overrides) == 0 {
		return
	}
	if r.use == (bodyUse{}) && req.Cost == nil && req.CostOf == nil {
		t.addKeys(r, a, req, r.cost(&t.target))
		return
	}
	q, first := t.quote(r, req), len(t.Met)
	t.addKeys(r, a, req, q.cost)
	if len(t.Met) <= first { // The rule does not limit these keys, or has refused them.
		return
	}
	t.Met[first].figureMissing = q.missing
	if r.MetersLLM() && (q.err == nil || r.Shadow) {
		q.err = t.askForUsage(req)
	}
	if q.err != nil && !r.Shadow {
		t.refuseUnreadable(r, q.err)
	}
}

// addKeys adds r's charges to each of the request's keys.
func (t *Ticket) addKeys(r *rule, a *allowance, req *Request, cost int64) {
	if r.byClient && !t.preflight { // The default key needs no search.
		t.add(r, a, t.partOf(t.Client.Name), cost, 0)
		return
	}
	if err := t.findKeys(r, req); err != nil {
		if a.limited() {
			t.refuseUnreadable(r, err)
		}
		return
	}
	for _, key := range t.keys {
		t.add(r, a, key, cost, 0)
	}
}

// allowanceOf returns the limits of a client on a plan.
func (e *Engine) allowanceOf(r *rule, plan int, client *clients.Client) *allowance {
	if len(client.Limits) == 0 {
		return &r.byPlan[plan]
	}
	return e.ownAllowance(r, plan, client.Limits)
}

func (e *Engine) ownAllowance(r *rule, plan int, limits map[string]config.Allowance) *allowance {
	own, ok := limits[r.Name]
	if !ok {
		return &r.byPlan[plan]
	}
	a, err := r.allow(e.plans[plan], own)
	if err != nil {
		e.log.Error("a client's own limit is invalid, so its plan's applies", err)
		return &r.byPlan[plan]
	}
	if a.durable() {
		e.persisting.Do(func() { e.log.Error("a client's own quota will not outlast a restart", e.options.Persist()) })
	}
	return &a
}

// add appends r's charges to key, unless it is unlimited.
func (t *Ticket) add(r *rule, a *allowance, key string, cost int64, input int) {
	if len(t.overrides) > 0 {
		if !r.Shadow {
			t.checkBan(overrides.Ban, r.Name, key)
			t.checkBan(overrides.Ban, overrides.AllRules, key)
		}
		a, _ = t.engine.withOverride(t.overrides, r, key, t.PlanIndex, a)
	}
	if !a.limited() {
		return
	}
	t.Met = append(t.Met, Met{})
	met := &t.Met[len(t.Met)-1] // Filling it in place is quicker than a copy.
	met.Rule, met.Role, met.Input, met.strikes = r.index, Main, input, a.strikes
	met.paid = cost
	t.Charges = append(t.Charges, r.inCycle(a.limit, &t.Client).For(key).Times(cost))
	if r.plain {
		return
	}
	mode, banMode := flyball.Enforce, flyball.Check
	if r.Shadow {
		mode, banMode = flyball.Shadow, flyball.Shadow
	}
	main := &t.Charges[len(t.Charges)-1]
	*main = main.As(mode)
	t.estimates = t.estimates || r.estimates()
	t.queues = t.queues || r.queues() && !r.Shadow
	ofAddress := Met{Rule: r.index, Role: Address, Input: input, paid: cost}
	if r.PerAddress > 0 && t.AddrKey != "" && !slices.Contains(t.Met, ofAddress) {
		address := t.AddrKey
		if t.preflight {
			address = keys.Preflight + address
		}
		t.Met = append(t.Met, ofAddress)
		t.Charges = append(t.Charges, a.address.For(address).Times(cost).As(mode))
	}
	if r.Ban != nil {
		t.Met = append(t.Met, Met{Rule: r.index, Role: Ban, Input: input})
		t.Charges = append(t.Charges, r.ban.For(key).Times(0).As(banMode))
	}
}

// finishCharges makes room for the results, or refuses a request that an operator has banned.
func (t *Ticket) finishCharges() {
	if len(t.Charges) > flyball.MaxCharges { // Shadow rules must not make a request fail.
		t.dropShadows()
	}
	for i := range t.Charges {
		client := &t.Client
		if len(t.named) > 0 {
			client = &t.named[t.Met[i].Input].client
		}
		if client.Known() {
			t.Charges[i] = t.Charges[i].Known()
		}
	}
	t.Results = slices.Grow(t.Results, len(t.Charges))[:len(t.Charges)]
	if t.bannedFor > 0 {
		t.refuseBanned()
	}
}

func (t *Ticket) dropShadows() {
	t.Met = slices.DeleteFunc(t.Met, func(m Met) bool { return t.engine.rules[m.Rule].Shadow })
	t.Charges = slices.DeleteFunc(t.Charges, func(c flyball.Charge) bool { return c.Mode() == flyball.Shadow })
}
