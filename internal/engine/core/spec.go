// Package core holds the types that the root package, the stores and the algorithms share.
// Times and periods held in an int64 are microseconds; instants count from the Unix epoch.
package core

import (
	"errors"
	"fmt"
	"math/bits"
	"time"
)

// These bound the numbers of a limit.
const (
	MaxAmount = 1_000_000_000_000 // It bounds Limit, Burst and Queue.
	MinPeriod = time.Millisecond
	MaxPeriod = 366 * 24 * time.Hour
	MaxDrain  = 36525 * 24 * time.Hour // A bucket may take at most 100 years to empty.
)

// NoQueue as a Spec's Queue makes a leaky bucket that never queues.
const NoQueue = -1

const defaultQueueTime = 30 * time.Second

// ErrInvalidLimit is wrapped by every error of NewLimit.
var ErrInvalidLimit = errors.New("invalid limit")

// An Algorithm is the way a limit counts. The zero value means the token bucket,
// or the fixed window in a calendar quota.
type Algorithm string

// The five rate algorithms, and the limit on requests in flight.
const (
	AlgorithmTokenBucket    Algorithm = "token_bucket"
	AlgorithmLeakyBucket    Algorithm = "leaky_bucket"
	AlgorithmFixedWindow    Algorithm = "fixed_window"
	AlgorithmSlidingCounter Algorithm = "sliding_counter"
	AlgorithmSlidingLog     Algorithm = "sliding_log"
	AlgorithmConcurrent     Algorithm = "concurrent"
)

// A FailureMode says what a limit does while its store is away.
// The zero value leaves the choice to the store.
type FailureMode string

// The failure modes.
const (
	FailLocal FailureMode = "local" // Each instance enforces its share in memory.
	FailAllow FailureMode = "allow"
	FailDeny  FailureMode = "deny"
)

// A Spec describes a limit. Its fields are those of flyball.Spec, which documents them.
type Spec struct {
	Name      string
	Algorithm Algorithm
	Limit     int64
	Period    time.Duration
	Burst     int64
	Queue     int64
	OnFailure FailureMode
	Prefetch  bool // A shared store may take allowance ahead of time.

	Calendar CalendarUnit
	Zone     *time.Location

	CycleStart time.Time
}

// NewLimit checks spec and fills in its defaults.
func NewLimit(spec Spec) (Limit, error) {
	def := &Def{Spec: spec}
	if err := def.resolve(); err != nil {
		return Limit{}, fmt.Errorf("%w %q: %w", ErrInvalidLimit, spec.Name, err)
	}
	return def.seal(), nil
}

// NewBan returns a limit that refuses a key while it is banned, and is otherwise never spent.
// A Force charge bans its key for as many microseconds as it costs, and Reset lifts the ban.
func NewBan(name string, onFailure FailureMode) Limit {
	def := &Def{Spec: Spec{Name: name, Algorithm: "ban", OnFailure: onFailure}, Shape: Shape{Kind: Ban, Rate: 1, Capacity: 1}}
	return def.seal()
}

func (d *Def) resolve() error {
	spec := &d.Spec
	if spec.Algorithm == "" {
		spec.Algorithm = AlgorithmTokenBucket
		if spec.Calendar != "" {
			spec.Algorithm = AlgorithmFixedWindow
		}
	}
	kind, known := kindOf(spec.Algorithm)
	switch {
	case spec.Name == "":
		return errors.New("the name is empty")
	case !known:
		return fmt.Errorf("unknown algorithm %q: use token_bucket, leaky_bucket, fixed_window, "+
			"sliding_counter or sliding_log", spec.Algorithm)
	case spec.OnFailure != "" && spec.OnFailure != FailLocal && spec.OnFailure != FailAllow && spec.OnFailure != FailDeny:
		return fmt.Errorf("unknown failure mode %q: use local, allow or deny", spec.OnFailure)
	case spec.Limit < 0 || spec.Limit > MaxAmount:
		return fmt.Errorf("limit %d is not between 0 and 10^12", spec.Limit)
	case spec.Burst < 0 || spec.Burst > MaxAmount:
		return fmt.Errorf("burst %d is not between 0 and 10^12", spec.Burst)
	case spec.Queue < NoQueue || spec.Queue > MaxAmount:
		return fmt.Errorf("queue %d is not between 0 and 10^12", spec.Queue)
	case spec.Burst != 0 && kind != TokenBucket:
		return fmt.Errorf("burst applies to token_bucket, not %s", spec.Algorithm)
	case spec.Queue != 0 && kind != LeakyBucket:
		return fmt.Errorf("queue applies to leaky_bucket, not %s", spec.Algorithm)
	case spec.Prefetch && WhyNoPrefetch(spec.Algorithm) != "":
		return fmt.Errorf("prefetch %s", WhyNoPrefetch(spec.Algorithm))
	}
	d.Shape = Shape{Kind: kind, Rate: spec.Limit, Capacity: spec.Limit}
	if err := d.resolvePeriod(); err != nil {
		return err
	}
	if spec.Limit > 0 && kind.IsBucket() {
		return d.resolveBucket()
	}
	return nil
}

// WhyNoPrefetch returns why an algorithm cannot prefetch, as the rest of a sentence, or "" if it can.
func WhyNoPrefetch(algorithm Algorithm) string {
	switch algorithm {
	case AlgorithmLeakyBucket:
		return "does not go with leaky_bucket, which gives each call its turn in one shared queue: use token_bucket"
	case AlgorithmSlidingLog:
		return "does not go with sliding_log, which records the time of each call: use sliding_counter"
	case AlgorithmConcurrent:
		return "does not go with a concurrency limit, which leases each slot to one call: remove it"
	default:
		return ""
	}
}

func (d *Def) resolvePeriod() (err error) {
	spec := &d.Spec
	switch {
	case spec.Calendar != "" && d.Kind != FixedWindow:
		return fmt.Errorf("a calendar quota is a fixed_window, not a %s", spec.Algorithm)
	case spec.Calendar != "" && spec.Period != 0:
		return errors.New("a calendar quota has no period")
	case spec.Calendar != "":
		d.Calendar, err = newCalendar(spec)
		d.Cycled = !spec.CycleStart.IsZero()
		return err
	case !spec.CycleStart.IsZero():
		return errCycleWithoutCalendar
	case spec.Zone != nil:
		return errors.New("a time zone applies only to a calendar quota")
	case d.Kind == Concurrent && spec.Period != 0:
		return errors.New("a concurrency limit has no period")
	case d.Kind == Concurrent:
		return nil
	case spec.Period < MinPeriod || spec.Period > MaxPeriod:
		return fmt.Errorf("period %v is not between 1ms and 366 days", spec.Period)
	}
	d.Period = CeilMicros(spec.Period)
	return nil
}

func (d *Def) resolveBucket() error {
	spec := &d.Spec
	switch {
	case spec.Burst > 0:
		d.Capacity = spec.Burst
	case d.Kind == TokenBucket:
	case spec.Queue != 0:
		d.Capacity = max(spec.Queue, 0) + 1
	default:
		hi, lo := bits.Mul64(uint64(d.Rate), uint64(min(defaultQueueTime.Microseconds(), d.Period)))
		queue, _ := bits.Div64(hi, lo, uint64(d.Period))
		d.Capacity = int64(queue) + 1
	}
	fullHi, fullLo := bits.Mul64(uint64(d.Capacity), uint64(d.Period))
	mostHi, mostLo := bits.Mul64(uint64(d.Rate), uint64(MaxDrain.Microseconds()))
	if fullHi > mostHi || fullHi == mostHi && fullLo > mostLo {
		return fmt.Errorf("a bucket of %d needs over 100 years to drain at %d per %v", d.Capacity, d.Rate, spec.Period)
	}
	return nil
}

// CeilMicros returns d, which must not be negative, in microseconds, rounded up.
func CeilMicros(d time.Duration) int64 {
	return int64((uint64(d) + uint64(time.Microsecond) - 1) / uint64(time.Microsecond))
}
