package flyball

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/engine/memory"
)

// Config configures a Limiter. The zero Config keeps state in memory.
type Config struct {
	// Store shares state between processes; package redisstore makes one. The default keeps state in memory.
	Store Store

	// MaxKeys bounds the memory store, where a key counts once for each limit. The default is 1,000,000.
	MaxKeys int

	// Now replaces the clock, in any store. It is for tests and simulations, and must not be before 1970.
	Now func() time.Time

	// Observe is called for each charge of Allow, Reserve, Wait and Decide, once it is
	// judged, on the caller's goroutine. It is not called for Check and Credit charges.
	Observe func(Observation)
}

// An Observation is one judged charge. Its Key may be a secret: keep that out of logs and metrics.
type Observation struct {
	// Charge is what was judged. Several charges of one call to the same limit and key come as their sum.
	Charge Charge

	// Result is the outcome of that charge alone.
	Result Result

	// Allowed is the verdict on the whole call.
	Allowed bool
}

// A Limiter decides whether calls fit their limits, and remembers what each key has spent. One Limiter serves
// any number of limits and keys, and is safe for concurrent use. Make it with [New]: the zero Limiter is not usable.
//
// Its three main methods, [Limiter.Allow], [Limiter.Reserve] and [Limiter.Wait], each pay all the charges
// of a call or none. They differ in what they do when the call cannot go now:
//
//   - Allow refuses it, and says when to retry. Use it to turn excess requests away.
//   - Reserve books a turn in a [LeakyBucket]'s queue, and says how long to wait for it. Under any other
//     limit it refuses as Allow does. In this it differs from golang.org/x/time/rate, whose Reserve borrows
//     from a token bucket's future.
//   - Wait blocks until the call can go, or its context ends. Use it to pace your own work.
//
// [Limiter.Peek] asks without paying, and [Limiter.Decide] reports on each charge. After an admission,
// [Limiter.Settle] corrects an estimate to the real cost, [Limiter.Release] gives back slots, and
// [Limiter.Cancel] gives up a call that never began.
type Limiter struct {
	public Store
	store  core.Store
	// memory is set if store is the memory store, since a call through the interface would move charges to the heap.
	memory  *memory.Store
	direct  bool // The limiter is in memory, and unobserved.
	observe func(Observation)

	multiplier  uint64 // This is random and odd, so that the marks of two limiters differ.
	lines       lines
	settled     recentSet
	persistence persistence
}

// New returns a Limiter. It needs [Limiter.Close] only after [Limiter.Persist].
func New(config Config) *Limiter {
	l := &Limiter{public: config.Store, observe: config.Observe, multiplier: rand.Uint64() | 1}
	l.lines.all = map[lineID]*line{}
	if l.public == nil {
		l.memory = memory.New(config.MaxKeys)
		l.public = memoryStore{core.SealOf(l.memory)}
		l.direct = l.observe == nil
	}
	l.store = core.Unseal(l.public)
	if config.Now != nil {
		l.store.UseClock(checkedClock(config.Now))
	}
	return l
}

// checkedClock stops a test whose clock starts at the zero Time, under which nothing would ever drain.
func checkedClock(clock func() time.Time) func() time.Time {
	return func() time.Time {
		now := clock()
		if now.Unix() < 0 {
			panic("flyball: Config.Now returned a time before 1970: " + now.String())
		}
		return now
	}
}

// Store returns the limiter's store, whose Stats method reports on it.
func (l *Limiter) Store() Store { return l.public }

// Allow admits the call now or not at all, and charges all of charges or none.
// A leaky bucket admits only when nothing is queued. A refusal is not an error: look at the
// decision's Allowed. An error is [ErrInvalidCharge] or, with Redis, that of ctx.
func (l *Limiter) Allow(ctx context.Context, charges ...Charge) (d Decision, err error) {
	if l.isSimple(charges) {
		var r core.Result
		receipt, hash := l.memory.Decide(charges[0].core(), 0, &r)
		d.setSimple(charges[0].Limit, &r, receipt, l.markOf(hash, charges[0].Cost()))
		return
	}
	err = l.decide(ctx, 0, charges, nil, &d)
	return
}

// Reserve is Allow, except that a leaky bucket books a turn in its queue: go after the decision's
// Delay, or call [Limiter.Cancel]. A booked turn is never given to another caller.
//
// Reserve queues only on a leaky bucket. Unlike the Reserve of golang.org/x/time/rate, it is
// refused by an empty token bucket, so check the decision's Allowed, or use [Limiter.Wait].
func (l *Limiter) Reserve(ctx context.Context, charges ...Charge) (d Decision, err error) {
	if l.isSimple(charges) {
		var r core.Result
		receipt, hash := l.memory.Decide(charges[0].core(), Never, &r)
		d.setSimple(charges[0].Limit, &r, receipt, l.markOf(hash, charges[0].Cost()))
		return
	}
	err = l.decide(ctx, Never, charges, nil, &d)
	return
}

// Decide is the primitive under the other verbs. A leaky bucket may queue the call for up to
// maxDelay: Allow passes 0, and Reserve passes Never. Unless results is nil, it must be as
// long as charges, and receives the outcome of each.
func (l *Limiter) Decide(ctx context.Context, maxDelay time.Duration, charges []Charge, results []Result) (d Decision, err error) {
	maxDelay = max(maxDelay, 0)
	if !l.isSimple(charges) || results != nil && len(results) != 1 {
		err = l.decide(ctx, maxDelay, charges, results, &d)
		return
	}
	var r core.Result
	receipt, hash := l.memory.Decide(charges[0].core(), maxDelay, &r)
	d.setSimple(charges[0].Limit, &r, receipt, l.markOf(hash, charges[0].Cost()))
	if results != nil {
		results[0].set(&r)
	}
	return
}

// Peek returns what Allow would answer, and charges nothing. Its Remaining is what is there now.
func (l *Limiter) Peek(ctx context.Context, charges ...Charge) (d Decision, err error) {
	checks := make([]Charge, 0, core.FewCharges)
	for _, c := range charges {
		if c.Mode().binds() {
			checks = append(checks, c.As(Check))
		}
	}
	err = l.decide(ctx, 0, checks, nil, &d)
	d.attach(core.Receipt{Degraded: d.Degraded})
	return
}

// Reset forgets what the charges' keys have spent under their limits, and frees their slots. Costs are ignored.
func (l *Limiter) Reset(ctx context.Context, charges ...Charge) error {
	if _, err := inspect(charges); err != nil {
		return err
	}
	forgotten := appendCore(nil, charges)
	defer l.lines.reconsider(forgotten...)
	return l.store.Reset(ctx, forgotten)
}
