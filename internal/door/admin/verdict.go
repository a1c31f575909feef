package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/operator"
)

// judge says what the client's next request would meet. It names the rule that holds the client back longest.
func (r *Report) judge(standings []operator.Standing) {
	enforced := slices.DeleteFunc(slices.Clone(standings), func(s operator.Standing) bool { return s.Shadow })
	refusing := slices.DeleteFunc(slices.Clone(enforced), func(s operator.Standing) bool {
		return s.BannedUntil.IsZero() && !refuses(s)
	})
	switch {
	case len(standings) == 0:
		r.Verdict = noRuleWords
	case len(refusing) == 0:
		r.Verdict = doubtAbout(enforced)
		r.Unsure = r.Verdict != ""
		r.Verdict = cmp.Or(r.Verdict, notLimitedWords)
	default:
		s := slices.MaxFunc(refusing, func(a, b operator.Standing) int {
			return cmp.Or(a.BannedUntil.Compare(b.BannedUntil), cmp.Compare(waitOfAll(a), waitOfAll(b)))
		})
		r.Limited, r.Verdict = true, whyRefused(s)
		if !s.BannedHereUntil.IsZero() || refuses(s) {
			r.LimitedBy = s.Rule
		}
	}
}

// refuses reports whether the limit has no room for the costliest request that the rule prices.
func refuses(s operator.Standing) bool { return s.Limit != (flyball.Limit{}) && !s.Fits }

// admitsCheaper reports whether a limit that refuses still has room for requests on cheaper routes.
func admitsCheaper(s operator.Standing) bool {
	return !s.Unavailable && s.Remaining > 0 && s.Remaining >= s.Costs.Least && s.Costs.Least < s.Costs.Most
}

// waitOfAll is how long the limit refuses every request. It is 0 if the limit refuses only some.
func waitOfAll(s operator.Standing) time.Duration {
	if admitsCheaper(s) {
		return 0
	}
	return s.RetryAfter
}

func whyRefused(s operator.Standing) string {
	switch {
	case !s.BannedUntil.IsZero() && len(s.BansOfAll) == 0:
		return fmt.Sprintf("Banned under %s for another %s.", s.Rule, roughly(time.Until(s.BannedUntil)))
	case !s.BannedUntil.IsZero():
		return bannedWords(s.BannedUntil)
	case s.Unavailable:
		return fmt.Sprintf("Refused under %s because Redis is out of reach, and on_failure is deny. What it has spent is unknown.", s.Rule)
	}
	amount := core.CurrencyOf(s.Limit).Format
	whose := "its allowance"
	if s.Shared {
		whose = "the allowance shared by " + s.Label
	}
	var cause string
	switch {
	case s.Limit.Capacity() == 0:
		return fmt.Sprintf("Limited by %s, which allows nothing.", s.Rule)
	case admitsCheaper(s):
		return fmt.Sprintf("Limited by %s on some routes: requests that cost more than %s are refused, and the costliest costs %s.",
			s.Rule, amount(s.Remaining), amount(s.Costs.Most))
	case s.Degraded:
		return fmt.Sprintf("Limited by %s on this instance: Redis is out of reach, and this instance's share of %s is spent.",
			s.Rule, whose)
	case core.DefOf(s.Limit).Kind == core.Concurrent:
		return fmt.Sprintf("Limited by %s: all slots are in use, until a request ends.", s.Rule)
	case s.Remaining > 0:
		cause = fmt.Sprintf("%s of %s is left, and a request costs at least %s", amount(s.Remaining), whose, amount(max(s.Costs.Least, 1)))
	default:
		cause = whose + " is spent"
	}
	return fmt.Sprintf("Limited by %s: %s. %s", s.Rule, cause, whenItFits(s))
}

func whenItFits(s operator.Standing) string {
	request := "The next request"
	switch {
	case s.Costs.Open:
		request = "The smallest request"
	case s.Costs.Least < s.Costs.Most:
		request = "The costliest request"
	}
	if s.RetryAfter == flyball.Never {
		return request + " costs more than the limit ever allows."
	}
	return request + " fits in " + roughly(s.RetryAfter) + "."
}

// doubtAbout says why a client whom no limit refuses may be refused all the same, or returns "".
func doubtAbout(standings []operator.Standing) string {
	if slices.ContainsFunc(standings, func(s operator.Standing) bool { return s.Degraded }) {
		return "Cannot tell what it has left, or whether it is banned, because Redis is out of reach. This instance would admit it now."
	}
	open := slices.DeleteFunc(slices.Clone(standings), func(s operator.Standing) bool { return !s.Costs.Open || s.Used == 0 })
	if len(open) == 0 {
		return ""
	}
	shareLeft := func(s operator.Standing) float64 { return float64(s.Remaining) / float64(s.Remaining+s.Used) }
	s := slices.MinFunc(open, func(a, b operator.Standing) int { return cmp.Compare(shareLeft(a), shareLeft(b)) })
	return fmt.Sprintf("It depends on what the next request costs: %s has %s left.",
		s.Rule, core.CurrencyOf(s.Limit).Format(s.Remaining))
}
