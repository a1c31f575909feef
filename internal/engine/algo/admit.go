package algo

import (
	"math"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// Undecided is what Admit answers for a log, a fixed window that has ended or may move, and a state that must be rewound.
const Undecided = math.MinInt64

// Admit is a Meter's Advance, Judge and Commit for the commonest case, kept in registers: a positive
// cost under unchanged numbers. Remaining is negative if it does not fit, and Undecided if only a Meter can tell.
func (s State) Admit(shape *core.Shape, now, cost int64, maxDelay time.Duration) (next State, remaining int64, delay time.Duration) {
	var spent int64
	at := max(now, s.At)
	switch {
	case at-now > maxLag:
		return s, Undecided, 0
	case shape.Kind.IsBucket():
		s = s.drained(at, shape.Rate, shape.Period)
		spent = s.bucketSpent()
		if spent > 0 && shape.Kind == core.LeakyBucket {
			delay = s.Until(shape, now, shape.Capacity)
			if delay > maxDelay {
				return s, -1, 0
			}
		}
	case shape.Kind == core.FixedWindow && at < s.B && !shape.Cycled:
		spent = s.A
	case shape.Kind == core.SlidingCounter:
		elapsed := at % shape.Period
		s = s.rolled(at, elapsed, shape.Period)
		spent = s.counterSpent(elapsed, shape.Period)
	default:
		return s, Undecided, 0
	}
	return State{at, s.A + cost, s.B}, shape.Capacity - spent - cost, delay
}

// Until returns the wait from now, which is not after s.At, for a cost that
// does not fit yet but is within the capacity. A log needs a Meter.
func (s State) Until(shape *core.Shape, now, cost int64) time.Duration {
	var wait int64
	switch room := shape.Capacity - cost; shape.Kind {
	case core.TokenBucket, core.LeakyBucket:
		wait = s.untilBucketHolds(shape, room)
	case core.SlidingCounter:
		wait = s.untilCounterHolds(shape.Period, room)
	case core.Concurrent:
		return slotRetryAdvice
	default:
		wait = s.B - s.At
	}
	return duration(wait + s.At - now)
}
