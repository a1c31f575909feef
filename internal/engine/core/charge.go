package core

import (
	"math"
	"math/bits"
	"time"
)

// Never is the RetryAfter of a cost that cannot fit, however long the caller waits.
const Never = time.Duration(math.MaxInt64)

// GlobalKey is the key that the middlewares give to all clients together. Stored state depends on it.
const GlobalKey = "global"

// A Mode says how a charge takes part in a call. The call is admitted
// when all its Enforce, Check and Force charges fit.
type Mode uint8

// The modes.
const (
	Enforce Mode = iota // It is charged if the call is admitted.
	Shadow              // It is charged if it fits an admitted call, and never refuses or delays one.
	Check               // It is judged, but never charged.
	Force               // It is judged, and charged whatever the verdict, into debt if need be.
	Credit              // It is not judged: its cost is given back, whatever the verdict.
)

// Binds reports whether a charge in this mode can refuse its call.
func (m Mode) Binds() bool { return m != Shadow && m != Credit }

// A Charge is a cost to one key under one limit, as the stores see it. Make one with Limit.For.
type Charge struct {
	Limit Limit
	Key   string
	Terms
}

// Terms are a charge's cost and mode. They are one word, because the compiler keeps a
// struct of four words in registers. A fifth made every decision 20 ns slower.
type Terms int64

const (
	modeMask  = 0b0111
	knownBit  = 0b1000
	costShift = 4
	maxCost   = math.MaxInt64 >> costShift // This is far above any capacity.
)

// EnforceOne are the terms of a new charge.
const EnforceOne Terms = 1 << costShift

// Cost returns the cost.
func (t Terms) Cost() int64 { return int64(t) >> costShift }

// Mode returns the mode.
func (t Terms) Mode() Mode { return Mode(t & modeMask) }

// Scaled returns the terms with the cost multiplied by n. A negative n makes the cost negative.
func (t Terms) Scaled(n int64) Terms {
	hi, cost := bits.Mul64(uint64(t.Cost()), uint64(n))
	if int64(t)|n < 0 {
		cost = math.MaxUint64 // This is -1.
	} else if hi != 0 || cost > maxCost {
		cost = maxCost
	}
	return Terms(cost)<<costShift | t&(knownBit|modeMask)
}

// InMode returns the terms in another mode.
func (t Terms) InMode(mode Mode) Terms { return t&^modeMask | Terms(min(mode, modeMask)) }

// AsKnown returns the terms of a charge to a known client.
func (t Terms) AsKnown() Terms { return t | knownBit }

// IsKnown reports whether the charge is to a known client.
func (t Terms) IsKnown() bool { return t&knownBit != 0 }

// Times returns the charge with its cost multiplied by n.
func (c Charge) Times(n int64) Charge {
	c.Terms = c.Scaled(n)
	return c
}

// As returns the charge in another mode.
func (c Charge) As(mode Mode) Charge {
	c.Terms = c.InMode(mode)
	return c
}

// IsPlain reports whether c is a positive cost that a rate limit or quota is to enforce.
func IsPlain(c Charge) bool {
	return c.Terms >= EnforceOne && c.Mode() == Enforce && c.Limit.def != nil && c.Limit.def.Kind < Concurrent
}

// A Result is the outcome of one charge of a call.
type Result struct {
	Remaining  int64         // It is what the call leaves, or math.MaxInt64 under a ban that is not in force.
	RetryAfter time.Duration // It is the wait until this charge alone would fit, or 0 if it does.
	ResetAfter time.Duration // It is the wait until Remaining next grows, or 0 when nothing is spent.
	Delay      time.Duration // It is the wait until all that a leaky bucket had queued before has drained.

	Used      int64 // It is what is spent after the call, rounded up. In debt it exceeds the capacity.
	Granted   int64 // Top-ups add this to the capacity until WindowEnd.
	WindowEnd int64 // It is the end of a fixed window or a quota, and 0 under other limits.

	Fits        bool // The limit had room, even if another charge refused the call.
	Degraded    bool // It was judged by something other than the key's own, shared state.
	Unavailable bool // It was refused because the store is away, not because the key is spent.
}
