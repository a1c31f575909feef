package flyball_test

import (
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/flyball/flyball"
)

// A model is one key under one limit, straight from the definitions in docs/reference/algorithms.md.
// It shares no arithmetic with the engine: it adds up rationals, and finds waits by bisection.
type model struct {
	spec flyball.Spec // with Burst as the capacity, under every algorithm

	calls []admission // windows and the log

	level *big.Rat // buckets: what was spent at the time since, from when it drains at rate
	since int64
	rate  int64
}

type admission struct{ at, cost int64 }

const (
	mostDebt = 1e15
	century  = 36525 * 86400e6
)

func whole(n int64) *big.Rat { return new(big.Rat).SetInt64(n) }

func times(a int64, b *big.Rat) *big.Rat { return new(big.Rat).Mul(whole(a), b) }

func floor(r *big.Rat) *big.Int { return new(big.Int).Div(r.Num(), r.Denom()) }

func (m *model) period() int64 { return m.spec.Period.Microseconds() }

func (m *model) isBucket() bool {
	return m.spec.Algorithm == flyball.AlgorithmTokenBucket || m.spec.Algorithm == flyball.AlgorithmLeakyBucket
}

func (m *model) sumFrom(start, end int64) (sum int64) {
	for _, call := range m.calls {
		if start <= call.at && call.at < end {
			sum += call.cost
		}
	}
	return sum
}

// counted is the part of what is spent that new calls add to.
func (m *model) counted(now int64) int64 {
	if m.spec.Algorithm == flyball.AlgorithmSlidingLog {
		return m.sumFrom(now-m.period()+1, now+1)
	}
	return m.sumFrom(now-now%m.period(), now+1)
}

func (m *model) spent(now int64) *big.Rat {
	if m.isBucket() {
		left := new(big.Rat).Sub(m.level, times(now-m.since, big.NewRat(m.rate, m.period())))
		if left.Sign() < 0 {
			return whole(0)
		}
		return left
	}
	spent := whole(m.counted(now))
	if m.spec.Algorithm == flyball.AlgorithmSlidingCounter {
		elapsed := now % m.period()
		previous := m.sumFrom(now-elapsed-m.period(), now-elapsed)
		spent.Add(spent, times(previous, big.NewRat(m.period()-elapsed, m.period())))
	}
	return spent
}

// adopt applies new numbers from now on.
func (m *model) adopt(limit flyball.Limit, now int64) {
	m.spec = limit.Spec()
	m.spec.Burst = limit.Capacity()
	if m.isBucket() {
		m.level, m.since, m.rate = m.spent(now), now, m.spec.Limit
		m.spend(0, now)
	}
}

func (m *model) spend(cost, now int64) {
	if !m.isBucket() {
		m.calls = append(m.calls, admission{now, min(cost, mostDebt-m.counted(now))})
		return
	}
	m.level.Add(m.level, whole(cost))
	for _, most := range []*big.Rat{whole(mostDebt), new(big.Rat).SetInt(floor(times(century, big.NewRat(m.rate, m.period()))))} {
		if m.level.Cmp(most) > 0 {
			m.level = most
		}
	}
}

// refund takes cost back from the calls of that time on, as far as they shared its window.
func (m *model) refund(cost, chargedAt, now int64) {
	if m.isBucket() {
		m.level.Sub(m.level, whole(cost))
		m.level = m.spent(now)
		return
	}
	start := chargedAt - chargedAt%m.period()
	end := start + m.period()
	if m.spec.Algorithm == flyball.AlgorithmSlidingLog {
		if chargedAt <= now-m.period() {
			return
		}
		start, end = chargedAt, math.MaxInt64
	}
	for i, call := range m.calls {
		if start <= call.at && call.at < end {
			taken := min(cost, call.cost)
			m.calls[i].cost, cost = call.cost-taken, cost-taken
		}
	}
}

// until returns the shortest wait after which cost fits.
func (m *model) until(cost, now int64) time.Duration {
	if cost > m.spec.Burst {
		return flyball.Never
	}
	fits := func(wait int64) bool { return m.spent(now+wait).Cmp(whole(m.spec.Burst-cost)) <= 0 }
	if fits(0) {
		return 0
	}
	tooShort, enough := int64(0), int64(century)
	for enough-tooShort > 1 {
		if wait := (tooShort + enough) / 2; fits(wait) {
			enough = wait
		} else {
			tooShort = wait
		}
	}
	return time.Duration(enough) * time.Microsecond
}

func (m *model) judge(cost, now int64, maxDelay time.Duration) (r flyball.Result) {
	r.RetryAfter = m.until(cost, now)
	if m.spec.Algorithm == flyball.AlgorithmLeakyBucket {
		r.Delay = m.until(m.spec.Burst, now)
		r.RetryAfter = max(r.RetryAfter, r.Delay-maxDelay)
	}
	r.Fits = r.RetryAfter == 0
	return r
}

func (m *model) report(r *flyball.Result, now int64) {
	r.Used = -floor(times(-1, m.spent(now))).Int64()
	if m.spec.Algorithm == flyball.AlgorithmFixedWindow {
		r.ResetsAt = time.UnixMicro(now - now%m.period() + m.period()).UTC()
	}
	r.Remaining = max(floor(new(big.Rat).Sub(whole(m.spec.Burst), m.spent(now))).Int64(), 0)
	if r.Remaining < m.spec.Burst {
		r.ResetAfter = m.until(r.Remaining+1, now)
	}
	m.calls = slices.DeleteFunc(m.calls, func(call admission) bool { return call.at < now-2*m.period() })
}
