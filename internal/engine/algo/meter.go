// Package algo is the arithmetic of every limit: exact, in integers, with no locks, clocks or I/O.
// Each algorithm has a file, and the Lua twin that runs inside Redis lies beside it.
package algo

import (
	"math"
	"math/bits"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// MaxSpent is where debt saturates. It is low enough for Lua's numbers to stay exact.
const MaxSpent = 1_000_000_000_000_000

// AtEpoch stands for the instant 0 as the time of a charge, because 0 itself means the most recent spending.
const AtEpoch = -1

// latest is a time of charge that lies in the current window, whichever that is.
const latest = math.MaxInt64

// State is what a store keeps for a key; the zero State is a new key's.
// The file of each algorithm says what A and B hold.
type State struct {
	At   int64 // A and B were true at this time. It goes back only after a clock was corrected.
	A, B int64
}

// A Meter takes one key's state through one call: Advance, Judge, Commit, Report.
// Only Commit touches memory outside the Meter, and a store saves State and Log only if Commit says so.
type Meter struct {
	State
	Log      Log
	Granted  int64 // Top-ups add this to a fixed window's capacity. A store keeps it beside State.
	Shape    *core.Shape
	Calendar *core.Calendar

	free     int64 // It is floor(capacity - spent), which is negative in debt.
	lag      int64 // The caller's clock is this far behind At.
	rewound  bool  // Advance moved the state or its window's end back, so the state must be saved.
	wait     time.Duration
	delay    time.Duration
	maxDelay time.Duration
}

// Advance brings the state to now. A bucket drains until then at storedRate, the rate that
// it was saved with; the store saves it anew when that differs, so a new rate applies from then on.
func (m *Meter) Advance(now, storedRate int64) {
	m.rewound = m.At-now > maxLag && m.Shape.Kind != core.Concurrent
	if m.rewound {
		m.rewind(now)
	}
	m.lag = max(m.At-now, 0)
	now += m.lag
	switch m.Shape.Kind {
	case core.TokenBucket, core.LeakyBucket:
		m.advanceBucket(now, storedRate)
	case core.FixedWindow:
		m.advanceWindow(now)
	case core.SlidingCounter:
		m.advanceCounter(now)
	case core.SlidingLog:
		m.advanceLog(now)
	case core.Concurrent:
		m.free = m.Shape.Capacity - m.A
	case core.Ban:
		m.advanceBan(now)
	}
	m.At = now
}

// Judge reports whether the charge fits. A leaky bucket may queue it for at most maxDelay.
func (m *Meter) Judge(c *core.Charge, maxDelay time.Duration) bool {
	m.wait, m.delay, m.maxDelay = 0, 0, maxDelay
	if c.Mode() == core.Credit || c.Mode() == core.Grant {
		return true
	}
	if c.Cost() > m.free || m.Shape.Rate == 0 {
		m.wait = m.retryAfter(c.Cost())
	}
	if m.Shape.Kind == core.LeakyBucket {
		m.judgeQueue(maxDelay)
	}
	return m.wait == 0
}

// Commit applies a judged charge as its mode says, and reports whether the state must be saved.
// chargedAt is when a credited cost was charged, or 0 for the most recent spending.
func (m *Meter) Commit(c *core.Charge, admitted bool, chargedAt int64) bool {
	switch {
	case c.Cost() == 0 || c.Mode() == core.Check || m.Shape.Rate == 0:
		return m.rewound
	case c.Mode() == core.Credit:
		m.credit(c.Cost(), chargedAt)
	case c.Mode() == core.Grant && admitted:
		m.grant(c.Cost())
	case c.Mode() == core.Force || admitted && m.wait == 0:
		m.spend(min(c.Cost(), MaxSpent))
		if m.wait != 0 {
			m.judgeAgain(c)
		}
	default:
		return m.rewound
	}
	return true
}

// judgeAgain lengthens the wait of a charge that was forced, since its own cost now stands in the way too.
func (m *Meter) judgeAgain(c *core.Charge) {
	wait, delay := m.wait, m.delay
	m.Judge(c, m.maxDelay)
	m.wait, m.delay = max(m.wait, wait), delay
}

// Report writes the result of the charge.
func (m *Meter) Report(r *core.Result) {
	r.Remaining, r.RetryAfter, r.ResetAfter, r.Delay = max(m.free, 0), m.wait, 0, m.delay
	r.Fits, r.Degraded, r.Unavailable = m.wait == 0, false, false
	r.Used, r.Granted, r.WindowEnd = m.Spent(), m.Granted, 0
	if m.Shape.Kind == core.FixedWindow {
		r.WindowEnd = m.B
	}
	if r.Remaining < m.Shape.Capacity+m.Granted {
		r.ResetAfter = m.until(r.Remaining + 1)
	}
}

// Spent returns what is spent, rounded up. A ban in force counts as more than its capacity.
func (m *Meter) Spent() int64 { return max(m.Shape.Capacity+m.Granted-m.free, 0) }

// Expiry returns when the state, left alone, comes to equal a new key's. It needs no Advance.
func (m *Meter) Expiry() int64 {
	switch m.Shape.Kind {
	case core.TokenBucket, core.LeakyBucket:
		return m.At + m.untilBucketHolds(m.Shape, 0)
	case core.FixedWindow:
		return m.windowExpiry()
	case core.SlidingCounter:
		return m.counterExpiry()
	case core.SlidingLog:
		return m.logExpiry()
	case core.Concurrent:
		return m.slotsExpiry()
	default:
		return m.B
	}
}

func (m *Meter) retryAfter(cost int64) time.Duration {
	if m.Shape.Kind != core.Ban && (cost > m.Shape.Capacity || m.Shape.Rate == 0) {
		return core.Never
	}
	return m.until(cost)
}

// until returns the wait, on the caller's clock, for a cost that exceeds m.free but not the capacity.
func (m *Meter) until(cost int64) time.Duration {
	if m.Shape.Kind == core.SlidingLog {
		return duration(m.untilLogHolds(m.Shape.Capacity-cost) + m.lag)
	}
	return m.Until(m.Shape, m.At-m.lag, cost)
}

func (m *Meter) spend(cost int64) {
	switch m.Shape.Kind {
	case core.TokenBucket, core.LeakyBucket:
		m.spendBucket(cost)
	case core.SlidingLog:
		m.spendLog(cost)
	case core.Ban:
		m.spendBan(cost)
	case core.Concurrent:
		m.takeSlots(cost)
	default:
		m.addToCount(cost)
	}
}

func (m *Meter) credit(cost, chargedAt int64) {
	switch chargedAt {
	case 0:
		chargedAt = latest
	case AtEpoch:
		chargedAt = 0
	}
	switch m.Shape.Kind {
	case core.TokenBucket, core.LeakyBucket:
		m.creditBucket(cost)
	case core.FixedWindow:
		m.creditWindow(cost, chargedAt)
	case core.SlidingCounter:
		m.creditCounter(cost, chargedAt)
	case core.SlidingLog:
		m.creditLog(cost, chargedAt)
	case core.Concurrent:
		m.returnSlots(cost, chargedAt)
	case core.Ban:
	}
}

// addToCount changes A where it is a plain count.
func (m *Meter) addToCount(n int64) {
	count := min(max(m.A+n, 0), MaxSpent)
	m.free -= count - m.A
	m.A = count
}

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

// mulAdd returns a*b + c in 128 bits. None may be negative.
func mulAdd(a, b, c int64) (hi, lo uint64) {
	hi, lo = bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	return hi + carry, lo
}

// mulAddDiv returns (a*b + c) / d, which must fit.
func mulAddDiv(a, b, c, d int64) int64 {
	hi, lo := mulAdd(a, b, c)
	quotient, _ := bits.Div64(hi, lo, uint64(d))
	return int64(quotient)
}
