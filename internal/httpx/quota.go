package httpx

import (
	"fmt"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/words"
)

const day = 24 * time.Hour

// spansDays reports whether limit counts over a day or more, so that its refusal should say when it returns.
func spansDays(limit flyball.Limit) bool {
	def := core.DefOf(limit)
	return def != nil && def.Durable && def.Kind != core.Ban
}

// A shortfall is all that the message about a quota says.
type shortfall struct {
	name            string
	currency        money.Currency
	rate, remaining int64
	period          time.Duration
	calendar        core.CalendarUnit
	zone            *time.Location
	wait            time.Duration // It is rounded as it will be written.
	returns         int64         // It is in Unix seconds, and 0 without a calendar.
}

var quotaMessages memo[shortfall, string]

// quotaMessage says which allowance is spent, and when it returns.
func quotaMessage(d *flyball.Decision) string {
	def := core.DefOf(d.Limit)
	s := shortfall{
		name: def.Spec.Name, currency: def.Currency, rate: def.Spec.Limit, remaining: d.Remaining,
		period: def.Spec.Period, calendar: def.Spec.Calendar, zone: def.Spec.Zone, wait: roundWait(d.RetryAfter),
	}
	if s.calendar != "" {
		now := d.Time()
		if now.IsZero() {
			now = time.Now()
		}
		s.returns = (now.Add(d.RetryAfter).Unix() + 30) / 60 * 60
	}
	return quotaMessages.get(int64(s.wait)+s.returns+s.rate<<20+s.remaining<<8+int64(len(s.name)), s, s.String)
}

func (s shortfall) String() string {
	span, state := "a "+string(s.calendar), "is spent"
	if s.calendar == "" {
		span = "in " + spell(s.period)
	}
	if s.remaining > 0 {
		state = "has " + s.currency.Format(s.remaining) + " left, which is too little for this request"
	}
	cause := fmt.Sprintf("The allowance '%s' of %s %s %s.", s.name, s.currency.Format(s.rate), span, state)
	if s.calendar == "" {
		return cause + " Retry in " + spell(s.wait) + "."
	}
	returns := time.Unix(s.returns, 0).UTC()
	if s.zone != nil {
		returns = returns.In(s.zone)
	}
	return cause + " It returns in " + spell(s.wait) + ", on " + returns.Format("2 January at 15:04 MST") + "."
}

var spokenUnits = [...]struct {
	length time.Duration
	name   string
}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}}

// roundWait rounds up to the largest unit of which wait has at least two.
func roundWait(wait time.Duration) time.Duration {
	length := time.Second
	for _, unit := range spokenUnits {
		if wait >= 2*unit.length {
			length = unit.length
			break
		}
	}
	return max(wait+length-1, length).Truncate(length)
}

// spell writes span in the largest unit that divides it, and of which it has at least two.
func spell(span time.Duration) string {
	for _, unit := range spokenUnits {
		if span >= 2*unit.length && span%unit.length == 0 {
			return words.Count(int64(span/unit.length), unit.name)
		}
	}
	return words.Count(Seconds(span), "second")
}
