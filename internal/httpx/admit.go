package httpx

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/fair"
)

// MaxWaiters is the most requests that wait in leaky buckets' queues in one process.
const MaxWaiters = 10_000

// shortestSleep is less than any timer overshoots by, so a shorter delay is better not waited for.
const shortestSleep = 20 * time.Microsecond

var waiters fair.Pool

// Admit is Queue for a caller that keeps no ticket: if ctx ends during the wait, it cancels the call.
func Admit(ctx context.Context, r *http.Request, lim *flyball.Limiter, charges []flyball.Charge, results []flyball.Result) (flyball.Decision, error) {
	if !MayQueue(charges) {
		return lim.Decide(ctx, 0, charges, results)
	}
	d, err := Queue(ctx, r, fair.Holder{}, lim, charges, results)
	if err != nil && d.Allowed {
		err = errors.Join(err, lim.Cancel(ctx, d, charges...))
	}
	return d, err
}

// MayQueue reports whether any charge is to a leaky bucket. If none is, Admit is only the limiter's Decide.
func MayQueue(charges []flyball.Charge) bool {
	for i := range charges {
		if def := core.DefOf(charges[i].Limit); def != nil && def.Kind == core.LeakyBucket {
			return true
		}
	}
	return false
}

// Queue decides a request and, if a leaky bucket queues it, waits for its turn. A request that would wait past its deadline,
// or past holder's share of MaxWaiters, is refused uncharged. If ctx ends during the wait, Queue returns the decision, whose
// charges stand, with ctx's error. results may be nil, and so may r: it is the request whose client to watch, and its Body may be replaced.
func Queue(
	ctx context.Context, r *http.Request, holder fair.Holder, lim *flyball.Limiter, charges []flyball.Charge, results []flyball.Result,
) (flyball.Decision, error) {
	patience := core.Patience(ctx)
	waiter := waiters.Hold(holder)
	if !waiter.Resize(1, MaxWaiters) {
		patience = 0
	}
	defer waiter.Release()
	d, err := lim.Decide(ctx, patience, charges, results)
	if err != nil || d.Delay < shortestSleep {
		return d, err
	}
	if needsReadAhead(r) {
		stop := readAhead(r, holder)
		defer stop()
	}
	if !core.Sleep(ctx, d.Delay) {
		return d, ctx.Err()
	}
	return d, nil
}
