package rules

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
)

// banHints remembers which keys were lately found banned. Each is a hash, which also chooses its position in the table.
type banHints struct {
	seed  maphash.Seed
	slots [1 << 14]atomic.Uint64
}

func (h *banHints) slot(rule int, key string) (slot *atomic.Uint64, sum uint64) {
	sum = maphash.String(h.seed, key) + uint64(rule)
	return &h.slots[sum%uint64(len(h.slots))], sum
}

// stillBanned refuses a key that was lately found banned by asking about that key alone, which a shared store
// answers from memory. It could not do so for the whole request, whose other keys, such as a user name, are new each time.
func (e *Engine) stillBanned(ctx context.Context, t *Ticket) bool {
	for i := range t.Met {
		if t.Met[i].Role != Ban || t.rule(i).Shadow {
			continue
		}
		slot, sum := e.banHints.slot(t.Met[i].Rule, t.Charges[i].Key)
		if slot.Load() != sum {
			continue
		}
		var results [2]flyball.Result
		main := t.mainOfBan(i)
		// Enforcing a cost of 0 charges nothing, but keeps the call from counting as a peek.
		charges := []flyball.Charge{t.Charges[main].As(flyball.Check), t.Charges[i].As(flyball.Enforce)}
		d, err := e.limiter.Decide(ctx, flyball.Never, charges, results[:])
		if err != nil || results[1].Fits || results[1].Unavailable {
			slot.CompareAndSwap(sum, 0)
			continue
		}
		t.leaveUnjudged()
		t.Decision, t.Results[main], t.Results[i] = d, results[0], results[1]
		return true
	}
	return false
}

// leaveUnjudged fills in the results of charges that a ban made it needless to ask about.
func (t *Ticket) leaveUnjudged() {
	t.unjudged = true
	for i := range t.Results {
		t.Results[i] = flyball.Result{Fits: true}
	}
}

func (t *Ticket) mainOfBan(i int) int {
	if t.Met[i-1].Role == Address {
		return i - 2
	}
	return i - 1
}

// applyBan looks at the result of charge i, a ban's, and counts a strike if its rule refused.
// It reports whether a ban that was already in force refuses the request.
func (e *Engine) applyBan(ctx context.Context, t *Ticket, i int) bool {
	main := t.mainOfBan(i)
	ban, own := t.Results[i], t.Results[main]
	switch {
	case ban.Unavailable:
	case ban.Fits && t.inDoubt(main):
	case !ban.Fits:
		t.markBanned(main, ban.RetryAfter)
		if e.banHints != nil {
			slot, sum := e.banHints.slot(t.Met[i].Rule, t.Charges[i].Key)
			slot.Store(sum)
		}
	case !t.peek && !own.Fits && !own.Degraded && !own.Unavailable: // A degraded refusal may be the fault of others.
		left, err := e.strike(context.WithoutCancel(ctx), t.rule(main), t.Met[main].strikes, t.Charges[main].Key)
		e.log.Error("a refusal could not be counted towards a ban", err)
		if left > 0 {
			t.extendWait(main, left)
		}
	}
	return t.Met[main].banned && !t.rule(main).Shadow
}

// strike counts a refusal, and returns how long key is now banned.
func (e *Engine) strike(ctx context.Context, r *rule, strikes flyball.Limit, key string) (time.Duration, error) {
	// With the ban in the call, refusals that race with its start add nothing to the next one.
	var results [2]flyball.Result
	d, err := e.limiter.Decide(ctx, 0, []flyball.Charge{strikes.For(key), r.ban.For(key).Times(0).As(flyball.Check)}, results[:])
	switch {
	case err != nil || d.Degraded:
		return 0, err
	case !results[1].Fits:
		return results[1].RetryAfter, nil
	case results[0].Remaining > 0:
		return 0, nil
	}
	d, err = e.limiter.Allow(ctx, r.ban.For(key).Times(core.CeilMicros(r.Ban.For)).As(flyball.Force))
	if err != nil || d.Degraded {
		return 0, err
	}
	if d.Allowed { // The ban was not yet in force.
		d.RetryAfter = r.Ban.For
	}
	return d.RetryAfter, e.limiter.Reset(ctx, strikes.For(key))
}

func (t *Ticket) markBanned(main int, left time.Duration) {
	t.Met[main].banned = true
	t.extendWait(main, left)
}

// extendWait makes charge main refuse for at least so long. The headers then show the rule's own
// limit, with nothing remaining.
func (t *Ticket) extendWait(main int, left time.Duration) {
	c, result := t.Charges[main], &t.Results[main]
	result.Fits, result.Remaining, result.RetryAfter = false, 0, max(result.RetryAfter, left)
	if c.Mode() != flyball.Shadow && result.RetryAfter >= t.Decision.RetryAfter {
		d := &t.Decision
		d.Limit, d.Remaining, d.RetryAfter, d.ResetAfter = c.Limit, 0, result.RetryAfter, result.ResetAfter
		d.Allowed, d.Unavailable = false, result.Unavailable
	}
}
