package rules

import (
	"context"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// usageLimit bounds how often one caller may ask for its usage. No rule's name has a slash.
var usageLimit, _ = flyball.NewLimit(flyball.Spec{Name: "usage/requests", Limit: 120, Period: time.Minute, OnFailure: flyball.FailLocal})

// Usage is one key's books under one limit, as customers and operators see them. Under a limit in money they are amounts.
type Usage struct {
	Rule      string     `json:"rule"`
	Limit     float64    `json:"limit"` // It includes Granted.
	Used      float64    `json:"used"`  // It includes debt.
	Remaining float64    `json:"remaining"`
	Granted   float64    `json:"granted,omitempty,omitzero"`
	Currency  string     `json:"currency,omitempty"`
	ResetsAt  *time.Time `json:"resets_at"` // It is when the period ends, or under other limits when Remaining next grows.
	Degraded  bool       `json:"degraded,omitempty,omitzero"`
}

// UsageOf describes the result of a charge to limit that was judged at now.
func UsageOf(limit flyball.Limit, result *flyball.Result, now time.Time) Usage {
	currency, capacity, remaining := core.CurrencyOf(limit), limit.Capacity()+result.Granted, result.Remaining
	if result.Degraded && core.DefOf(limit).IsQuota() { // The result's own is only this instance's share.
		remaining = max(capacity-result.Used, 0)
	}
	usage := Usage{
		Rule: limit.Name(), Limit: currency.Float(capacity), Used: currency.Float(result.Used),
		Remaining: currency.Float(remaining), Granted: currency.Float(result.Granted),
		Currency: currency.Code(), Degraded: result.Degraded,
	}
	resetsAt := result.ResetsAt
	if resetsAt.IsZero() && result.ResetAfter > 0 && core.DefOf(limit).Kind != core.Concurrent {
		resetsAt = now.Add(result.ResetAfter)
	}
	if !resetsAt.IsZero() {
		usage.ResetsAt = new(resetsAt.Add(time.Second - 1).Truncate(time.Second).UTC())
	}
	return usage
}

// BeginUsage is Begin for a caller who asks for its own standing, which costs nothing under any rule.
// If the ticket is admitted, it also returns the caller's usage under each rule that counts it by itself.
func (e *Engine) BeginUsage(ctx context.Context, req *Request) (*Ticket, []Usage) {
	t := e.newTicket()
	if !t.admitAsker(ctx, req) {
		return t, nil
	}
	var checks []flyball.Charge
	for i := range e.rules {
		if c, limited := t.ownCharge(&e.rules[i], req); limited {
			checks = append(checks, c.Times(0).As(flyball.Check))
		}
	}
	usages := make([]Usage, 0, len(checks))
	for batch := range slices.Chunk(checks, flyball.MaxCharges) {
		results := make([]flyball.Result, len(batch))
		if _, err := e.limiter.Decide(ctx, 0, batch, results); err != nil {
			e.fail(t, err)
			return t, nil
		}
		for i, c := range batch {
			usages = append(usages, UsageOf(c.Limit, &results[i], e.options.Now()))
		}
	}
	return t, usages
}

// admitAsker finds who asks, and reports whether they may.
func (t *Ticket) admitAsker(ctx context.Context, req *Request) bool {
	e := t.engine
	t.Addr, t.AddrKey = req.Addr, req.AddrKey
	exempt := false
	if e.listed != nil {
		listed, _ := e.listed.Lookup(req.Addr)
		if listed == observe.Blocked {
			t.turnAway(observe.Blocked, blocked)
			return false
		}
		exempt = listed == observe.Exempt
	}
	e.identify(ctx, req, t)
	if !t.Client.Known() {
		e.vetCaller(req, t)
	}
	if t.Admitted() && t.doubt.Passing() { // A stranger's figures would pass for the client's.
		t.refuseInDoubt()
	}
	if !t.Admitted() || exempt {
		return t.Admitted()
	}
	t.checkBan(overrides.Ban, overrides.AllRules, t.AddrKey)
	t.checkClientBan(t.Client.Name)
	if t.bannedFor > 0 {
		t.refuseBanned()
		return false
	}
	var err error
	t.Decision, err = e.limiter.Allow(ctx, usageLimit.For(t.partOf(t.Client.Name)))
	switch {
	case err != nil:
		e.fail(t, err)
	case !t.Decision.Allowed:
		t.refuse(observe.Refused)
	}
	return t.Admitted()
}

// ownCharge returns the charge that the caller's requests get under r, if that is to an allowance of its own.
func (t *Ticket) ownCharge(r *rule, req *Request) (c flyball.Charge, limited bool) {
	e := t.engine
	countedHere := r.doors[req.Door] || e.shared || req.Door == Gateway && e.file.API != nil
	forOtherPlans := len(r.When.Plans) > 0 && !slices.Contains(r.When.Plans, e.plans[t.PlanIndex])
	if r.Shadow || !countedHere || forOtherPlans || slices.ContainsFunc(r.Key, e.couldNameOthers) {
		return c, false
	}
	if err := t.findKeys(r, req); err != nil || len(t.keys) != 1 {
		return c, false
	}
	limit := e.LimitsOf(r.Name, t.PlanIndex, &t.Client, t.keys[0]).Own
	return limit.For(t.keys[0]), limit != flyball.Limit{}
}

// couldNameOthers reports whether a part of a key is shared by all, or is whatever a caller says without proof.
func (e *Engine) couldNameOthers(part config.KeyPart) bool {
	switch part.Kind {
	case config.KeyClient, config.KeyAttr, config.KeyClaim, config.KeyIP:
		return false
	case config.KeyHeader:
		credentials := append(e.file.Clients.CredentialHeaders(), "Authorization", "X-Api-Key")
		return !slices.Contains(credentials, part.Name)
	}
	return true
}
