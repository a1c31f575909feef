package algo

// A sliding counter has counted A in the window that holds At, and B in the one before.

func (m *Meter) advanceCounter(now int64) {
	period := m.Shape.Period
	elapsed := now % period
	switch start := now - elapsed; {
	case m.At < start-period:
		m.A, m.B = 0, 0
	case m.At < start:
		m.A, m.B = 0, m.A
	}
	m.free = m.Shape.Capacity - m.A
	if m.B > 0 {
		carried, _ := mulAddDiv(m.B, period-elapsed, period-1, period)
		m.free -= carried
	}
}

func (m *Meter) untilCounterHolds(room int64) int64 {
	period := m.Shape.Period
	wait, fading := period-m.At%period, m.B
	if m.A > room {
		wait, fading = wait+period, m.A
	} else {
		room -= m.A
	}
	early, _ := mulAddDiv(room, period, 0, fading)
	return wait - early
}

func (m *Meter) creditCounter(cost, chargedAt int64) {
	switch start, _ := m.window(m.At); {
	case chargedAt == 0 || chargedAt >= start:
		m.A = max(m.A-cost, 0)
	case chargedAt >= start-m.Shape.Period:
		m.B = max(m.B-cost, 0)
	}
	m.advanceCounter(m.At)
}

func (m *Meter) counterExpiry() int64 {
	switch _, end := m.window(m.At); {
	case m.A > 0:
		return end + m.Shape.Period
	case m.B > 0:
		return end
	}
	return m.At
}
