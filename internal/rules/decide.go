package rules

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/answer"
	"github.com/flyball/flyball/internal/bodykey"
	"github.com/flyball/flyball/internal/clientaddr"
	"github.com/flyball/flyball/internal/clients"
	"github.com/flyball/flyball/internal/config"
)

var (
	blocked       = answer.Refusal{Status: http.StatusForbidden, Code: "blocked", Message: "Requests from this address are blocked."}
	ambiguousPath = answer.Refusal{Status: http.StatusBadRequest, Code: "ambiguous_path", Message: "The path can be read in too many ways."}
)

// Decide charges a request under every rule that applies to it, all or nothing, and overwrites o.
// If a leaky bucket queues the request, Decide waits for its turn. Where the door has rules that
// last until the response, follow it with o.Complete, or use Serve.
func (e *Engine) Decide(ctx context.Context, req *Request, o *Outcome) {
	start := e.startClock(o)
	if e.Match(ctx, req, o); o.Verdict == Admitted && len(o.Charges) > 0 {
		var err error
		switch {
		case e.banHints != nil && e.stillBanned(ctx, o):
		case !o.queues || req.Door == Replay:
			o.Decision, err = e.limiter.Decide(ctx, flyball.Never, o.Charges, o.Results)
		default:
			if o.Decision, err = answer.Admit(ctx, req.HTTP, e.limiter, o.Charges, o.Results); !start.IsZero() {
				start = start.Add(o.Decision.Delay)
			}
		}
		e.conclude(ctx, o, err, true)
	}
	e.observe(o, start)
}

func (e *Engine) startClock(o *Outcome) (start time.Time) {
	if e.options.Observe != nil {
		if o.decided++; o.decided%16 == 1 {
			start = time.Now()
		}
	}
	return start
}

func (e *Engine) observe(o *Outcome, start time.Time) {
	if e.options.Observe == nil {
		return
	}
	if !start.IsZero() {
		o.Latency = max(time.Since(start), 0)
	}
	e.options.Observe(o)
}

// Match is the first half of Decide: it finds the client and the charges, and does not ask the store.
func (e *Engine) Match(ctx context.Context, req *Request, o *Outcome) {
	o.begin(e)
	if o.Addr, o.AddrKey = req.Addr, req.AddrKey; o.AddrKey == "" {
		o.AddrKey = clientaddr.Key(req.Addr)
	}
	o.preflight = e.isPreflight(req)
	if e.listed != nil {
		if o.Verdict, _ = e.listed.Lookup(req.Addr); o.Verdict == Blocked {
			o.turnAway(Blocked, blocked)
			return
		}
	}
	switch err := req.describe(&o.target); {
	case err != nil && o.Verdict != Exempt:
		o.turnAway(Invalid, ambiguousPath)
		return
	case err == nil && e.skip.Covers(&o.target):
		o.Verdict = Skipped
	}
	if e.identify(ctx, req, o); o.Verdict != Admitted {
		return
	}
	if len(o.overrides) > 0 {
		if o.checkBan(nil, o.AddrKey); o.Client.Known() {
			o.checkBan(nil, valuePart(o.Client.Name))
		}
	}
	e.index.find(req, o)
	for i, c := range o.candidates {
		first := i == 0 || o.candidates[i-1].rule != c.rule
		if first && c.rule.applies(req, o) {
			if e.meet(c.rule, req, o); o.Verdict != Admitted {
				return
			}
		}
	}
	o.finishCharges()
}

func (e *Engine) identify(ctx context.Context, req *Request, o *Outcome) {
	switch {
	case req.Client != nil:
		o.Client = *req.Client
	case e.options.Clients != nil:
		o.Client = e.options.Clients.Identify(ctx, req.Header, o.AddrKey)
	}
	o.preflight = o.preflight && !o.Client.Known()
	if o.Client.Plan != config.Anonymous {
		o.PlanIndex = e.indexOfPlan(o.Client.Plan)
	}
}

func clientValue(client *clients.Client, part config.KeyPart) string {
	switch part.Kind {
	case config.KeyAttr:
		return client.Attr(part.Name)
	case config.KeyClaim:
		return client.Claim(part.Name)
	}
	return client.Name
}

// meet adds the charges of a rule that applies.
func (e *Engine) meet(r *rule, req *Request, o *Outcome) {
	a := e.allowanceOf(r, o.PlanIndex, &o.Client)
	if !a.limited() && len(o.overrides) == 0 {
		return
	}
	key, err := o.key(r, req)
	if unreadable, ok := errors.AsType[*bodykey.Error](err); ok {
		if a.limited() {
			o.turnAway(Invalid, answer.Refusal{Status: unreadable.Status, Code: unreadable.Code, Message: unreadable.Message, Rule: r.Name})
		}
		return
	}
	cost := r.cost(&o.target)
	if req.Cost != nil {
		cost = *req.Cost
	}
	o.add(r, a, key, cost, 0)
}

// allowanceOf returns the limits of a client on a plan.
func (e *Engine) allowanceOf(r *rule, plan int, client *clients.Client) *allowance {
	if len(client.Limits) > 0 {
		if own, ok := client.Limits[r.Name]; ok {
			a, err := r.allow(e.plans[plan], own)
			if e.complain("a client's own limit is invalid, so its plan's applies", err); err == nil {
				if a.durable() {
					e.persisting.Do(func() { e.complain("a client's own quota will not outlast a restart", e.options.Persist()) })
				}
				return &a
			}
		}
	}
	return &r.byPlan[plan]
}

// add appends r's charges to key, unless it is unlimited.
func (o *Outcome) add(r *rule, a *allowance, key string, cost int64, input int) {
	if len(o.overrides) > 0 {
		if !r.Shadow {
			o.checkBan(r, key)
			o.checkBan(nil, key)
		}
		a, _ = o.engine.withOverride(o.overrides, r, key, o.PlanIndex, a)
	}
	if !a.limited() {
		return
	}
	o.Met = append(o.Met, Met{Rule: r.index, Role: Main, Input: input, strikes: a.strikes})
	if o.Charges = append(o.Charges, a.limit.For(key).Times(cost)); r.plain {
		return
	}
	mode, banMode := flyball.Enforce, flyball.Check
	if r.Shadow {
		mode, banMode = flyball.Shadow, flyball.Shadow
	}
	main := &o.Charges[len(o.Charges)-1]
	*main = main.As(mode)
	o.guesses, o.queues, o.holds = o.guesses || r.guesses(), o.queues || r.queues() && !r.Shadow, o.holds || r.Concurrent != nil
	if r.PerAddress > 0 && o.AddrKey != "" {
		address := o.AddrKey
		if o.preflight {
			address = preflightKey + address
		}
		o.Met = append(o.Met, Met{Rule: r.index, Role: Address, Input: input})
		o.Charges = append(o.Charges, a.address.For(address).Times(cost).As(mode))
	}
	if r.Ban != nil {
		o.Met = append(o.Met, Met{Rule: r.index, Role: Ban, Input: input})
		o.Charges = append(o.Charges, r.ban.For(key).Times(0).As(banMode))
	}
}

// finishCharges makes room for the results, or refuses a request that an operator has banned.
func (o *Outcome) finishCharges() {
	if len(o.Charges) > flyball.MaxCharges { // shadow rules must not be what makes a request fail
		o.dropShadows()
	}
	o.Results = slices.Grow(o.Results, len(o.Charges))[:len(o.Charges)]
	if o.bannedFor > 0 {
		o.refuseBanned()
	}
}

func (o *Outcome) dropShadows() {
	o.Met = slices.DeleteFunc(o.Met, func(m Met) bool { return o.engine.rules[m.Rule].Shadow })
	o.Charges = slices.DeleteFunc(o.Charges, func(c flyball.Charge) bool { return c.Mode() == flyball.Shadow })
}

// conclude turns the limiter's answer into a verdict. Only a call that charges counts towards a ban.
func (e *Engine) conclude(ctx context.Context, o *Outcome, err error, charged bool) {
	if err != nil {
		if o.turnAway(Failed, answer.Failed(err)); o.Refusal.Status == http.StatusInternalServerError {
			e.complain("a request could not be decided", err)
		}
		return
	}
	for i := range o.Met {
		if o.Met[i].Role == Ban {
			e.applyBan(ctx, o, i, charged)
		}
	}
	if !o.Decision.Allowed {
		o.Verdict, o.Refusal = Refused, answer.Refused(&o.Decision)
	}
}

// SetHeaders writes the rate limit headers of o, in the policy's dialects.
func (e *Engine) SetHeaders(h http.Header, o *Outcome) {
	if o.unjudged {
		e.dialects.Set(h, &o.Decision, nil, nil)
	} else {
		e.dialects.Set(h, &o.Decision, o.Charges, o.Results)
	}
}
