package rules

import (
	"context"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/core"
)

// applyBan looks at the result of charge i, a ban's, and counts a strike if its rule refused.
func (e *Engine) applyBan(ctx context.Context, o *Outcome, i int, mayStrike bool) {
	main := i - 1
	if o.Met[main].Role == Address {
		main--
	}
	ban, own := o.Results[i], o.Results[main]
	switch {
	case ban.Unavailable:
	case !ban.Fits:
		o.markBanned(main, ban.RetryAfter)
	case mayStrike && !own.Fits && !own.Degraded && !own.Unavailable: // a degraded refusal may be others' doing
		left, err := e.strike(context.WithoutCancel(ctx), o.rule(main), o.Met[main].strikes, o.Charges[main].Key)
		if e.complain("a refusal could not be counted towards a ban", err); left > 0 {
			o.extendWait(main, left)
		}
	}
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
	if d.Allowed { // the ban was not yet in force
		d.RetryAfter = r.Ban.For
	}
	return d.RetryAfter, e.limiter.Reset(ctx, strikes.For(key))
}

func (o *Outcome) markBanned(main int, left time.Duration) {
	o.Met[main].banned = true
	o.extendWait(main, left)
}

// extendWait makes charge main refuse for at least so long. The headers then show the rule's own limit, with nothing remaining.
func (o *Outcome) extendWait(main int, left time.Duration) {
	c, result := o.Charges[main], &o.Results[main]
	result.Fits, result.Remaining, result.RetryAfter = false, 0, max(result.RetryAfter, left)
	if c.Mode() != flyball.Shadow && result.RetryAfter >= o.Decision.RetryAfter {
		core.Bind(&o.Decision, c.Limit, result)
	}
}
