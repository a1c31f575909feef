package config

import (
	"fmt"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/money"
)

// A Quantity is a whole number, or millionths of a Currency.
type Quantity struct {
	Units    int64
	Currency money.Currency
}

// ParseQuantity reads what ParseAmount does, or money with its sign, such as $5, €0.50 or £1.5k.
func ParseQuantity(text string) (q Quantity, err error) {
	q.Currency, _ = money.Cut(fold(text))
	q.Units, err = parseUnits(text, q.Currency)
	return q, err
}

// UnmarshalText is ParseQuantity.
func (q *Quantity) UnmarshalText(text []byte) (err error) {
	*q, err = ParseQuantity(string(text))
	return err
}

// parseUnits reads a whole number or, with a currency, an amount that may leave out its sign.
func parseUnits(text string, currency money.Currency) (int64, error) {
	sign, number := money.Cut(fold(text))
	parts := amountSyntax.FindStringSubmatch(number)
	switch {
	case sign != money.None && sign != currency:
		return 0, fmt.Errorf("%q is in %s, but the rule %s", text, sign, describeCurrency(currency))
	case currency == money.None:
		return ParseAmount(text)
	case parts == nil || len(number) > maxWordLength:
		return 0, fmt.Errorf("%q is not an amount: write it like %s5, %[2]s0.50 or %[2]s1,000", text, currency)
	case currency == money.Euro && parts[1] != "0" && len(parts[2]) == len(".000") && parts[3] == "":
		return 0, fmt.Errorf("%q is ambiguous: leave out a dot between thousands, or give two or four decimals", text)
	}
	digits := strings.ReplaceAll(strings.ReplaceAll(parts[1], "_", ""), ",", "") + parts[2]
	units, whole := scale(digits, multipliers[parts[3]]*money.Unit, core.MaxAmount)
	switch {
	case units > core.MaxAmount:
		return 0, fmt.Errorf("%q is above %s", text, currency.Format(core.MaxAmount))
	case !whole:
		return 0, fmt.Errorf("%q has over six decimals: money is counted in millionths", text)
	}
	return units, nil
}

func describeCurrency(currency money.Currency) string {
	if currency == money.None {
		return "does not count money"
	}
	return "counts money in " + string(currency)
}

// Currency returns what the rule's limits, costs and figures count: millionths of a currency, or
// money.None for whole units.
func (r *Rule) Currency() money.Currency { return r.currency }

// validateCurrency takes the rule's currency from its limits. NewLimit holds each of them to it.
func (r *Rule) validateCurrency(p place) {
	r.currency = money.None
	for _, plan := range plansOf(r.Limit) {
		if r.currency == money.None {
			r.currency = r.Limit[plan].Currency
		}
	}
	if r.currency != money.None && r.Algorithm == flyball.AlgorithmLeakyBucket {
		p.at("algorithm").errorf("a leaky bucket spaces requests, and cannot count money: use token_bucket")
	}
}

// checkCurrency says why a client's numbers are not in the rule's currency. A limit of 0 and unlimited suit any currency.
func (r *Rule) checkCurrency(numbers Allowance) error {
	if rate := numbers.Limit; rate != nil && rate.Count > 0 && rate.Currency != r.currency {
		return fmt.Errorf("the rule %s, unlike the limit %v: write it like %s100/day", describeCurrency(r.currency), rate, r.currency)
	}
	if burst := numbers.Burst; burst != nil && burst.Currency != r.currency {
		return fmt.Errorf("the rule %s, unlike its burst: write that like %s20", describeCurrency(r.currency), r.currency)
	}
	return nil
}
