package rules

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx/buffered"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// A bodyUse says what a rule takes from a request's body, and so what cannot be judged without it.
type bodyUse struct {
	when bool // The body decides whether the rule applies.
	key  bool
	cost bool
}

// mayReadBody reports whether a rule that applies takes anything from the body, or the body may bring more rules.
func (t *Ticket) mayReadBody(req *Request) bool {
	return t.formMayNameMethod(req) || slices.ContainsFunc(t.candidates, func(c candidate) bool {
		use := c.rule.use
		return use.when && c.rule.doors[req.Door] || !use.when && use != bodyUse{} && c.rule.applies(req, t)
	})
}

// screen refuses a request whose body a rule would buffer, if the charges that need no body already refuse it.
// It charges nothing. A small body is worth a round trip to a shared store only if its sender was lately refused.
func (e *Engine) screen(ctx context.Context, req *Request, t *Ticket) {
	if req.HTTP == nil || req.HTTP.ContentLength == 0 || !t.mayReadBody(req) {
		return
	}
	small := 0 < req.HTTP.ContentLength && req.HTTP.ContentLength <= buffered.Small
	for i, c := range t.candidates {
		first := i == 0 || t.candidates[i-1].rule != c.rule
		if first && !c.rule.Shadow && !c.rule.use.when && c.rule.applies(req, t) {
			e.meetWithoutBody(c.rule, req, t, small)
			if t.Verdict != observe.Allowed {
				return
			}
		}
	}
	t.finishCharges()
	if t.Verdict == observe.Allowed && (!small || !e.shared || t.takeSuspicion()) {
		e.judgeUncharged(ctx, t)
	}
	if t.Verdict == observe.Allowed {
		t.Met, t.Charges, t.Results = t.Met[:0], t.Charges[:0], t.Results[:0]
		if !small || t.Client.Known() { // A stranger's small body gives way in a flood, and so can always start.
			t.needSeat(ctx)
		}
	}
}

// meetWithoutBody adds those of a rule's charges whose keys are known, at the least that they can cost.
// The cost in a small body is better waited for, because only the real one gives the right Retry-After.
func (e *Engine) meetWithoutBody(r *rule, req *Request, t *Ticket, small bool) {
	use, a := r.use, e.allowanceOf(r, t.PlanIndex, &t.Client)
	cost := int64(1)
	switch {
	case use == bodyUse{}:
		e.meet(r, req, t)
		return
	case t.preflight || use.cost && small:
		return
	case req.Cost != nil:
		cost = *req.Cost
	case !use.cost:
		cost = r.cost(&t.target)
	}
	switch {
	case !use.key && t.findKeys(r, req) == nil:
		for _, key := range t.keys {
			t.add(r, a, key, cost, 0)
		}
	case use.key && r.PerAddress > 0 && a.limited() && !t.mayBeOverridden(r):
		t.Met = append(t.Met, Met{Rule: r.index, Role: Address})
		t.Charges = append(t.Charges, a.address.For(t.AddrKey).Times(cost))
	}
}

// mayBeOverridden reports whether an operator has changed r's limit for any key, which changes that of the address too.
func (t *Ticket) mayBeOverridden(r *rule) bool {
	for _, override := range t.overrides {
		if strings.Contains(override.Value, `"limit"`) && override.Until.After(t.engine.options.Now()) {
			if stored, _ := overrides.Decode(override); stored.Rule == r.Name {
				return true
			}
		}
	}
	return false
}

// noCharge is enforced at a cost of 0, which keeps a call from counting as a peek. A shared store then remembers its
// refusal. It is a ban that is never set, because a store that prefetches needs no round trip for one.
var noCharge = flyball.Limit(core.NewBan("screen/none", core.FailAllow))

// judgeUncharged refuses the request if the ticket's charges do not fit. An error is left for the real call to meet.
func (e *Engine) judgeUncharged(ctx context.Context, t *Ticket) {
	count := len(t.Charges)
	if count == 0 || count >= flyball.MaxCharges {
		return
	}
	checks, results := make([]flyball.Charge, 0, count+1), make([]flyball.Result, count+1)
	for _, charge := range t.Charges {
		checks = append(checks, charge.As(flyball.Check))
	}
	d, err := e.limiter.Decide(ctx, flyball.Never, append(checks, noCharge.For(checks[0].Key).Times(0)), results)
	if err == nil && !d.Allowed {
		t.Decision = d
		copy(t.Results, results)
		e.conclude(ctx, t, nil)
		t.suspect()
	}
}

// suspects remembers whose requests with bodies were lately refused. Each is a hash, which also chooses
// its position in the table.
var suspects = struct {
	seed  maphash.Seed
	slots *[1 << 14]atomic.Uint64
}{maphash.MakeSeed(), new([1 << 14]atomic.Uint64)}

func (t *Ticket) suspectSlot() (slot *atomic.Uint64, sum uint64) {
	sum = maphash.Comparable(suspects.seed, [2]string{t.Client.Name, t.AddrKey})
	return &suspects.slots[sum%uint64(len(suspects.slots))], sum
}

func (t *Ticket) suspect() {
	slot, sum := t.suspectSlot()
	slot.Store(sum)
}

// takeSuspicion reports whether the sender was lately refused, and forgets that.
func (t *Ticket) takeSuspicion() bool {
	slot, sum := t.suspectSlot()
	return slot.CompareAndSwap(sum, 0)
}
