package rules

import (
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
)

// Extra cost is charged when it is learned, and by then its request's period may have ended.
// It is reported in the period that took it, so that a bill agrees with the quota.

// laterPeriod returns the period of limit that a correction's result speaks of, if that follows the request's own.
func laterPeriod(limit flyball.Limit, own observe.Period, result core.Result) (_ observe.Period, isLater bool) {
	if own.End.IsZero() || result.WindowEnd <= own.End.UnixMicro() {
		return own, false
	}
	period := periodOf(limit, time.UnixMicro(result.WindowEnd-1))
	return period, period.End.UnixMicro() == result.WindowEnd // Any other end is that of a billing cycle that has changed.
}

// moveLateCost gives a settlement's event the time and the period in which its extra cost was taken.
func (s *Settlement) moveLateCost(e *Engine, event *observe.Event, result core.Result) {
	charge := &event.Charges[0]
	period, isLater := laterPeriod(s.Limit, charge.Period, result)
	if !isLater || charge.Units <= 0 || charge.Unlimited {
		return
	}
	charge.Period, event.Time = period, e.options.Now()
	if event.Time.Before(period.Start) { // The store's clock is ahead of ours.
		event.Time = period.Start
	}
}

// splitOffLateCosts takes out of a detailed event the extra costs that later periods took, and returns them as settlements.
func (t *Ticket) splitOffLateCosts(event *observe.Event) (late []observe.Event) {
	for at, i := range t.reported {
		charge := &event.Charges[at]
		if t.Met[i].Role != Main || charge.Units <= charge.Asked {
			continue
		}
		limit, result := t.Charges[i].Limit, t.lastResult(i)
		if _, isLater := laterPeriod(limit, charge.Period, result); !isLater {
			continue
		}
		s := &Settlement{Limit: limit, Paid: charge.Asked, Actual: charge.Units}
		s.namedCharge = namedCharge{client: t.Client, address: t.AddrKey, rule: t.rule(i), key: charge.Key}
		settled := s.event(t.engine, core.Receipt{At: event.Time.UnixMicro()}, result)
		settled.Model = event.Model
		charge.Units, late = charge.Asked, append(late, settled)
	}
	return late
}
