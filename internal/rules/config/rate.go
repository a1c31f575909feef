package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
)

const day = 24 * time.Hour

// A Rate is Count in each Period, or in each Calendar unit, or Unlimited.
type Rate struct {
	Count     int64
	Currency  money.Currency // If it is set, Count is in millionths.
	Period    time.Duration
	Calendar  flyball.CalendarUnit
	Unlimited bool
}

var (
	rateSyntax   = regexp.MustCompile(`^(.+?)\s*(?:r|reqs?|requests?|calls?|tokens?)?(?:\s*/\s*|\s+(?:per|an?|every|each)\s+)(.+)$`)
	rateAcronym  = regexp.MustCompile(`^(.+?)\s*[rq]p([smhd])$`)
	amountSyntax = regexp.MustCompile(`^(\d+(?:_\d+)*|[1-9]\d{0,2}(?:,\d{3})+)(\.\d+)?\s*(k|m|million|b|billion)?$`)
	spanSyntax   = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]+)\s*`)
)

var (
	multipliers = map[string]int64{"": 1, "k": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9}

	calendarUnits = map[string]flyball.CalendarUnit{
		"d": flyball.Day, "day": flyball.Day, "days": flyball.Day,
		"w": flyball.Week, "wk": flyball.Week, "week": flyball.Week, "weeks": flyball.Week,
		"mo": flyball.Month, "mon": flyball.Month, "month": flyball.Month, "months": flyball.Month,
	}
	timeUnits = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "wk": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// maxWordLength bounds a number, rate or duration as text.
const maxWordLength = 100

// fold returns text in lower case with its spaces, of whatever kind, made single and plain.
func fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }

// ParseRate reads a limit as people type it, in any letter case: 100/min, 100 per minute, 100r/s,
// 10k/hour, 1_000/10s, $5/day, unlimited. One day, week or month is a calendar unit; 24h and 7d are periods.
func ParseRate(text string) (Rate, error) {
	folded := fold(text)
	if folded == "unlimited" {
		return Rate{Unlimited: true}, nil
	}
	if len(folded) > maxWordLength {
		return Rate{}, fmt.Errorf("a limit is at most %d characters, such as 100/min", maxWordLength)
	}
	parts := rateSyntax.FindStringSubmatch(folded)
	if parts == nil {
		parts = rateAcronym.FindStringSubmatch(folded)
	}
	if parts == nil {
		if _, err := ParseQuantity(folded); err == nil {
			return Rate{}, fmt.Errorf("%q has no period: write it like %s/min", text, folded)
		}
		return Rate{}, fmt.Errorf("%q is not a limit: write it like 100/min, or unlimited", text)
	}
	count, err := ParseQuantity(parts[1])
	if errors.Is(err, errFraction) {
		return Rate{}, fmt.Errorf("%w: use a longer period, such as 1/2s for 0.5/s", err)
	} else if err != nil {
		return Rate{}, err
	}
	period := parts[2]
	if unit, ok := calendarUnits[strings.TrimSpace(strings.TrimPrefix(period, "1"))]; ok {
		return Rate{Count: count.Units, Currency: count.Currency, Calendar: unit}, nil
	}
	rate := Rate{Count: count.Units, Currency: count.Currency, Period: timeUnits[period]}
	if rate.Period == 0 {
		if strings.Trim(period, "abcdefghijklmnopqrstuvwxyz") == "" {
			return Rate{}, fmt.Errorf("unknown period %q: %s", period, suggest(period, "second", "minute", "hour", "day", "week", "month"))
		}
		if rate.Period, err = ParseDuration(period); err != nil {
			return Rate{}, fmt.Errorf("the period %w", err)
		}
	}
	if rate.Period < core.MinPeriod {
		return Rate{}, fmt.Errorf("the period %q is under 1ms", period)
	}
	return rate, nil
}

// UnmarshalText is ParseRate.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}

// String returns what ParseRate reads back.
func (r Rate) String() string {
	if r.Unlimited {
		return "unlimited"
	}
	period := string(r.Calendar)
	switch r.Period {
	case 0:
	case time.Second:
		period = "s"
	case time.Minute:
		period = "min"
	case time.Hour:
		period = "hour"
	default:
		period = formatDuration(r.Period)
	}
	return r.Currency.Compact(r.Count) + "/" + period
}

var errFraction = errors.New("not a whole number")

// ParseAmount reads a whole number from 0 to 10^12, such as 1000, 1_000, 1,000 or 1.5k.
func ParseAmount(text string) (int64, error) {
	folded := fold(text)
	parts := amountSyntax.FindStringSubmatch(folded)
	switch {
	case strings.HasPrefix(folded, "-"):
		return 0, fmt.Errorf("%q is negative", text)
	case parts == nil || len(folded) > maxWordLength:
		return 0, fmt.Errorf("%q is not a number: write it like 100, 1_000 or 10k", text)
	case len(parts[2]) == len(".000") && parts[3] == "":
		return 0, fmt.Errorf("%q is ambiguous: write a whole number, without the dot", text)
	}
	digits := strings.ReplaceAll(strings.ReplaceAll(parts[1], "_", ""), ",", "") + parts[2]
	amount, whole := scale(digits, multipliers[parts[3]], core.MaxAmount)
	switch {
	case amount > core.MaxAmount:
		return 0, fmt.Errorf("%q is above 10^12", text)
	case !whole:
		return 0, fmt.Errorf("%q is %w", text, errFraction)
	}
	return amount, nil
}

// scale returns decimal times unit, rounded down, or most+1 if that is larger.
func scale(decimal string, unit, most int64) (product int64, whole bool) {
	exact, _ := new(big.Rat).SetString(decimal)
	exact.Mul(exact, big.NewRat(unit, 1))
	if exact.Cmp(big.NewRat(most, 1)) > 0 {
		return most + 1, true
	}
	return new(big.Int).Quo(exact.Num(), exact.Denom()).Int64(), exact.IsInt()
}

// ParseDuration reads up to 366 days, such as 100ms, 15m, 1h30m, 2 hours or 7d, in any letter case.
func ParseDuration(text string) (time.Duration, error) {
	rest := fold(text)
	if rest == "0" {
		return 0, nil
	}
	if _, err := strconv.ParseUint(rest, 10, 64); err == nil {
		return 0, fmt.Errorf("%q has no unit: write it like %ss or %[2]sm", text, rest)
	}
	var total time.Duration
	for {
		parts := spanSyntax.FindStringSubmatch(rest)
		if parts == nil || timeUnits[parts[2]] == 0 || len(rest) > maxWordLength {
			return 0, fmt.Errorf("%q is not a length of time: write it like 500ms, 30s, 15m, 2h or 7d", text)
		}
		span, _ := scale(parts[1], int64(timeUnits[parts[2]]), int64(core.MaxPeriod))
		total += time.Duration(span)
		if total > core.MaxPeriod {
			return 0, fmt.Errorf("%q is above 366 days", text)
		}
		if rest = rest[len(parts[0]):]; rest == "" {
			return total, nil
		}
	}
}

// formatDuration uses the largest unit that divides d. One day is 24h, since 1d in a rate is a calendar day.
func formatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	for _, unit := range []string{"h", "m", "s"} {
		if d%timeUnits[unit] == 0 {
			return strconv.FormatInt(int64(d/timeUnits[unit]), 10) + unit
		}
	}
	return d.String()
}

// An Amount is a number that ParseAmount reads.
type Amount int64

// UnmarshalText is ParseAmount.
func (a *Amount) UnmarshalText(text []byte) error {
	n, err := ParseAmount(string(text))
	*a = Amount(n)
	return err
}

// Slots is how many requests may be in flight.
type Slots int64

// UnlimitedSlots is written `unlimited`.
const UnlimitedSlots Slots = -1

// UnmarshalText reads an amount, or `unlimited`.
func (s *Slots) UnmarshalText(text []byte) error {
	if fold(string(text)) == "unlimited" {
		*s = UnlimitedSlots
		return nil
	}
	return (*Amount)(s).UnmarshalText(text)
}

// A Multiple scales a limit. The zero value leaves the choice to Validate.
type Multiple int64

// Off is written `off`.
const Off Multiple = -1

// UnmarshalText reads an amount from 1, or `off`.
func (m *Multiple) UnmarshalText(text []byte) error {
	if word := fold(string(text)); word == "off" || word == "false" {
		*m = Off
		return nil
	}
	if err := (*Amount)(m).UnmarshalText(text); err != nil || *m == 0 {
		return errors.New("write how many times the limit one address may use, such as 10, or off")
	}
	return nil
}
