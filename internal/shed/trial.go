package shed

import (
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
)

const (
	trialSamples = 24
	longestTrial = 10 * time.Second
	minPatience  = 250 * time.Millisecond
	recoveryTime = 5 * time.Second // with a place for everyone, after which an overload is over
	maxLimit     = 100_000
)

// A trial finds out whether an upstream does better with fewer requests in flight.
type trial struct {
	alarm
	limit, inFlight int
	deadline        time.Time
	drained         time.Time // when its first request came back, from behind the upstream's backlog
	samples         window    // of requests that started after that
}

func newTrial(now time.Time, a alarm) *trial {
	limit := min(max(a.usual.inFlight, a.throughput*a.usual.fastest.Seconds()), a.throughput*a.fastest.Seconds()/4)
	if a.failing {
		limit = a.throughput * a.mean.Seconds() / 2
	}
	t := &trial{alarm: a, limit: max(int(limit), 2)}
	backlog := time.Duration(a.inFlight / a.throughput * float64(time.Second))
	t.deadline = now.Add(minPatience + min(2*backlog+a.mean*time.Duration(2+t.size()/t.limit), longestTrial))
	return t
}

func (t *trial) size() int { return max(trialSamples, 2*t.limit) }

func (t *trial) observe(now time.Time, s sample) {
	t.inFlight--
	if t.drained.IsZero() {
		t.drained = now
	} else if !now.Add(-s.latency).Before(t.drained) {
		t.samples.add(s, t.fastest)
	}
}

func (t *trial) isOver(now time.Time) bool {
	return t.samples.size() >= t.size() || !now.Before(t.deadline)
}

func (t *trial) helped() bool {
	if t.failing {
		return t.samples.size() >= t.size() && t.samples.errorShare() < t.alarm.errorShare/4
	}
	return t.samples.served >= windowSamples && t.samples.fastest.latency < t.fastest*6/10
}

// capacity is, by Little's law, the concurrency that gives the upstream's best throughput with nothing queued.
func (t *trial) capacity() float64 { return t.throughput * t.samples.mean().Seconds() }

// An overload is what follows a trial that helped.
type overload struct {
	adaptivelimiter.AdaptiveLimiter[struct{}]
	latency         time.Duration // on average, with nothing queued
	since, lastFull time.Time
}

func newOverload(now time.Time, t *trial) *overload {
	// Noise can talk the limiter down for good, so it never goes below what was measured. If
	// the upstream can no longer take even that, the watch raises another alarm.
	least, quantile := 1.25*t.capacity(), 0.5
	if t.failing {
		least, quantile = t.capacity(), 0.98
	}
	floor := uint(min(max(int(least), t.limit), maxLimit))
	limiter := adaptivelimiter.NewBuilder[struct{}]().
		WithLimits(floor, maxLimit, floor).
		WithRecentWindow(100*time.Millisecond, time.Second, 20).
		WithRecentQuantile(quantile).
		WithBaselineWindow(100).
		Build()
	return &overload{limiter, t.samples.mean(), now, now}
}

// patience is how long a request waits for a place.
func (o *overload) patience() time.Duration { return max(minPatience, 2*o.latency) }

// longestHold keeps long polls and slow uploads from holding places for ever.
func (o *overload) longestHold() time.Duration { return 10 * o.patience() }

// penalty is how much longer a failed request holds its place.
func (o *overload) penalty() time.Duration { return 4 * o.latency }

// isExpired does not count the time of the trial, when there were few places.
func (o *overload) isExpired(t *ticket, now time.Time) bool {
	return min(now.Sub(t.arrived), now.Sub(o.since)) >= o.patience()
}

// isCrowding reports whether a client has more requests waiting than could be served soon even if it were alone.
func (o *overload) isCrowding(a *account) bool { return len(a.waiting) > 8*o.Limit() }
