package shed

import (
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
)

const (
	minPatience  = 250 * time.Millisecond
	recoveryTime = 5 * time.Second // with a slot for everyone, after which an overload is over
	maxLimit     = 100_000
)

// An overload is what follows a trial that helped.
type overload struct {
	limiter         adaptivelimiter.AdaptiveLimiter[struct{}]
	steering        steering
	held            int           // slots
	latency         time.Duration // on average, with nothing queued
	since, lastFull time.Time
	restarted       time.Time // from the measured capacity
}

func newOverload(now time.Time, t *trial) *overload {
	// Noise can talk the limiter down for good, so it never goes below what was measured.
	least, quantile := 1.25*t.capacity(), 0.8
	if t.failing {
		least, quantile = t.capacity(), 0.98
	}
	floor := uint(min(max(int(least), min(t.limit, fewInFlight)), maxLimit))
	limiter := adaptivelimiter.NewBuilder[struct{}]().
		WithLimits(floor, maxLimit, floor).
		WithRecentWindow(50*time.Millisecond, time.Second, 20).
		WithRecentQuantile(quantile).
		WithBaselineWindow(30).
		Build()
	base := t.samples.fastest.latency
	return &overload{
		limiter: limiter, latency: t.samples.mean(), since: now, lastFull: now, restarted: now,
		steering: steering{floor: float64(floor), leastFloor: float64(floor), base: base, bearable: habit{fastest: base}, hasQueued: t.failing},
	}
}

func (o *overload) limit() int { return max(o.limiter.Limit(), int(o.steering.floor)) }

// patience is how long a request waits for a slot.
func (o *overload) patience() time.Duration { return max(minPatience, 2*o.latency) }

// longestHold keeps long polls and slow uploads from holding slots for ever.
func (o *overload) longestHold() time.Duration { return 10 * o.patience() }

// penalty is how much longer a failed request holds its slot.
func (o *overload) penalty() time.Duration { return 4 * o.latency }

// isExpired does not count the time of the trial, when there were few slots.
func (o *overload) isExpired(t *Permit, now time.Time) bool {
	return min(now.Sub(t.arrived), now.Sub(o.since)) >= o.patience()
}

// isCrowding reports whether a client has more requests waiting than could be served soon even if it were alone.
func (o *overload) isCrowding(a *account) bool { return len(a.waiting) > 8*o.limit() }
