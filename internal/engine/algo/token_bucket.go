package algo

import (
	"math/bits"

	"github.com/flyball/flyball/internal/engine/core"
)

// A bucket has spent A + B/Period, with 0 <= B < Period, and drains by Rate/Period each microsecond.

func (s State) drained(now, rate, period int64) State {
	hi, lo := bits.Mul64(uint64(now-s.At), uint64(rate))
	if hi == 0 && lo <= uint64(s.B) {
		return State{now, s.A, s.B - int64(lo)}
	}
	spentHi, spentLo := mulAdd(s.A, period, s.B)
	lo, borrow := bits.Sub64(spentLo, lo, 0)
	hi, borrow = bits.Sub64(spentHi, hi, borrow)
	if borrow != 0 {
		return State{At: now}
	}
	whole, part := bits.Div64(hi, lo, uint64(period))
	return State{now, int64(whole), int64(part)}
}

func (s State) bucketSpent() int64 { return s.A + min(s.B, 1) }

// untilBucketHolds returns the wait until at most room is spent. room must not exceed what is spent now.
func (s State) untilBucketHolds(shape *core.Shape, room int64) int64 {
	return mulAddDiv(s.A-room, shape.Period, s.B+shape.Rate-1, shape.Rate)
}

func (m *Meter) advanceBucket(now, storedRate int64) {
	m.State = m.drained(now, storedRate, m.Shape.Period)
	m.spendBucket(0)
}

func (m *Meter) spendBucket(cost int64) {
	m.A += cost
	m.free = m.Shape.Capacity - m.bucketSpent()
	if m.free < 0 {
		m.saturateDebt()
	}
}

func (m *Meter) saturateDebt() {
	most := int64(MaxSpent)
	if hi, _ := mulAdd(m.Shape.Rate, core.MaxDrain.Microseconds(), 0); hi < uint64(m.Shape.Period)/2 { // The quotient fits.
		most = min(most, mulAddDiv(m.Shape.Rate, core.MaxDrain.Microseconds(), 0, m.Shape.Period))
	}
	if m.A >= most {
		m.A, m.B, m.free = most, 0, m.Shape.Capacity-most
	}
}

func (m *Meter) creditBucket(cost int64) {
	if cost > m.A {
		m.A, m.B, cost = 0, 0, 0
	}
	m.spendBucket(-cost)
}
