package flyball

import (
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// A Spec describes a limit for [NewLimit]. A Name, a Limit and a Period are enough for a token bucket:
//
//	flyball.Spec{Name: "api", Limit: 100, Period: time.Minute}
//
// A field that the algorithm has no use for must be left at zero.
type Spec struct {
	// Name identifies the limit in the store, in headers and in metrics. It must not be empty.
	Name string

	// Algorithm is the way the limit counts. The default is the token bucket, or the fixed window with a Calendar.
	Algorithm Algorithm

	// Limit is how many units a key gets in each period, or how many slots it has under a concurrency limit.
	// It goes up to 10^12. A Limit of 0 refuses everything.
	Limit int64

	// Period is the time in which a key gets Limit, from 1 ms to 366 days.
	// A calendar quota and a concurrency limit have none.
	Period time.Duration

	// Burst is the most that a token bucket admits at once. The default is Limit.
	Burst int64

	// Queue is how many units may wait in a leaky bucket. The default is what drains
	// in 30 seconds, but at most Limit. Use [NoQueue] for none.
	Queue int64

	// OnFailure says what the limit does while its store is away. By default the store chooses.
	OnFailure FailureMode

	// Prefetch lets each instance take a small part of a busy key's allowance from Redis ahead of time, and decide
	// from that without a round trip. It never admits more than the limit. It can refuse early, by a quarter of the
	// capacity at most, and what is unused goes back within a second. It suits token buckets, fixed windows, sliding
	// counters and quotas, and changes nothing in memory.
	Prefetch bool

	// Calendar makes the limit a quota that starts anew each day, week or month.
	Calendar CalendarUnit

	// Zone is the time zone in which Calendar's days begin. The default is UTC.
	Zone *time.Location

	// CycleStart moves a Calendar's weeks or months to a billing cycle. Each then begins on the weekday or the day
	// of the month, and at the time of day, that this instant has in Zone. The 31st means the last day of a
	// shorter month. Setting or changing it keeps what a key has spent in the period under way.
	CycleStart time.Time
}

// NoQueue as a Spec's Queue makes a leaky bucket that never queues.
const NoQueue = core.NoQueue

// An Algorithm is the way a limit counts. The zero value means the token bucket, or the fixed window in a calendar quota.
type Algorithm string

// The values of Spec.Algorithm.
const (
	AlgorithmTokenBucket    = Algorithm(core.AlgorithmTokenBucket)
	AlgorithmLeakyBucket    = Algorithm(core.AlgorithmLeakyBucket)
	AlgorithmFixedWindow    = Algorithm(core.AlgorithmFixedWindow)
	AlgorithmSlidingCounter = Algorithm(core.AlgorithmSlidingCounter)
	AlgorithmSlidingLog     = Algorithm(core.AlgorithmSlidingLog)
	AlgorithmConcurrent     = Algorithm(core.AlgorithmConcurrent)
)

// A FailureMode says what a limit does while its store is away. The zero value leaves the choice to the store.
type FailureMode string

// The values of Spec.OnFailure.
const (
	FailLocal = FailureMode(core.FailLocal) // Each instance enforces its share in memory.
	FailAllow = FailureMode(core.FailAllow) // Every call is admitted.
	FailDeny  = FailureMode(core.FailDeny)  // Every call is refused as Unavailable.
)

// A CalendarUnit is the span of a [Quota].
type CalendarUnit string

// The spans of a [Quota]. A week starts on Monday, unless Spec.CycleStart moves it.
const (
	Day   = CalendarUnit(core.Day)
	Week  = CalendarUnit(core.Week)
	Month = CalendarUnit(core.Month)
)

func (s Spec) core() core.Spec {
	return core.Spec{
		Name: s.Name, Algorithm: core.Algorithm(s.Algorithm), OnFailure: core.FailureMode(s.OnFailure),
		Limit: s.Limit, Period: s.Period, Burst: s.Burst, Queue: s.Queue,
		Calendar: core.CalendarUnit(s.Calendar), Zone: s.Zone, CycleStart: s.CycleStart, Prefetch: s.Prefetch,
	}
}

func specOf(s core.Spec) Spec {
	return Spec{
		Name: s.Name, Algorithm: Algorithm(s.Algorithm), OnFailure: FailureMode(s.OnFailure),
		Limit: s.Limit, Period: s.Period, Burst: s.Burst, Queue: s.Queue,
		Calendar: CalendarUnit(s.Calendar), Zone: s.Zone, CycleStart: s.CycleStart, Prefetch: s.Prefetch,
	}
}
