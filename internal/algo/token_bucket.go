package algo

import "github.com/flyball/flyball/internal/core"

// A bucket has spent A + B/Period, with 0 <= B < Period, and drains by Rate/Period each microsecond.

func (m *Meter) advanceBucket(now, storedRate int64) {
	if now > m.At {
		whole, part := mulAddDiv(now-m.At, storedRate, 0, m.Shape.Period)
		if m.A, m.B = m.A-whole, m.B-part; m.B < 0 {
			m.A, m.B = m.A-1, m.B+m.Shape.Period
		}
		if m.A < 0 {
			m.A, m.B = 0, 0
		}
	}
	m.spendBucket(0)
}

func (m *Meter) spendBucket(cost int64) {
	m.A += cost
	if m.free = m.Shape.Capacity - m.A - min(m.B, 1); m.free < 0 {
		m.saturateDebt()
	}
}

func (m *Meter) saturateDebt() {
	most, _ := mulAddDiv(m.Shape.Rate, core.MaxDrain.Microseconds(), 0, m.Shape.Period)
	if most = min(most, MaxSpent); m.A >= most {
		m.A, m.B, m.free = most, 0, m.Shape.Capacity-most
	}
}

func (m *Meter) creditBucket(cost int64) {
	if cost > m.A {
		m.A, m.B, cost = 0, 0, 0
	}
	m.spendBucket(-cost)
}

// untilBucketHolds returns the wait until at most room is spent; room must not exceed what is.
func (m *Meter) untilBucketHolds(room int64) int64 {
	wait, _ := mulAddDiv(m.A-room, m.Shape.Period, m.B+m.Shape.Rate-1, m.Shape.Rate)
	return wait
}
