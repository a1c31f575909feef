package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/rules/route"
	"github.com/flyball/flyball/internal/words"
)

// Describe says in a few plain sentences what a validated rule does.
func (r *Rule) Describe() string {
	sentences := []string{r.describeScope() + ": " + r.describeKey() + " " + r.describeNumbers()}
	say := func(holds bool, sentence string) {
		if holds {
			sentences = append(sentences, sentence)
		}
	}
	say(r.Cost.Default != 1 || r.Cost.Routes != nil || r.Cost.InBody() || r.MetersLLM() || r.currency != money.None, r.describeCost())
	if r.Settle != nil {
		say(true, r.describeSettle())
	}
	if r.Count != nil {
		say(true, r.Count.describe())
	}
	say(r.PerAddress > 0, fmt.Sprintf("One address may use at most %d times that", r.PerAddress))
	if r.Ban != nil && !r.Shadow {
		say(true, fmt.Sprintf("After %s within the period, a ban of %s follows", words.Count(r.Ban.After, "refusal"), spell(r.Ban.For)))
	}
	if r.Refusal != nil && !r.Shadow {
		say(true, r.Refusal.describe())
	}
	say(r.Notify != nil, r.describeNotify())
	say(r.Prefetch, "With Redis, busy keys are decided from allowance that is taken ahead of time")
	say(r.OnFailure == flyball.FailDeny, "While Redis is away, it refuses every request")
	say(r.OnFailure == flyball.FailAllow, "While Redis is away, it admits every request")
	say(r.OnFailure == flyball.FailLocal, "While Redis is away, each instance enforces its share")
	say(r.Shadow, "It is a shadow rule: it reports what it would refuse, and refuses nothing")
	say(r.At == App, "The application enforces it")
	return strings.Join(sentences, ". ") + "."
}

func (r *Rule) describeScope() string {
	scope := "Every request"
	if len(r.Match) > 0 {
		scope = "Requests to " + join(describeRoutes(r.Match), "or")
	}
	if len(r.Except) > 0 {
		scope += ", except " + join(describeRoutes(r.Except), "and")
	}
	if len(r.When.Plans) > 0 {
		scope += ", on the plan " + join(r.When.Plans, "or")
	}
	if len(r.When.Models) > 0 {
		scope += ", for the model " + join(r.When.Models, "or")
	}
	for _, name := range slices.Sorted(maps.Keys(r.When.Headers)) {
		// The values are left out, since they may be secrets.
		if slices.Contains(r.When.Headers[name], "*") {
			scope += ", with the header " + string(name)
		} else {
			scope += ", with a listed value in the header " + string(name)
		}
	}
	return scope
}

func describeRoutes(patterns []route.Pattern) []string {
	routes := texts(patterns)
	for i, pattern := range patterns {
		if pattern.Subtree() {
			routes[i] += " (and all below)"
		}
	}
	return routes
}

var keyNouns = map[KeyKind]string{
	KeyClient: "client", KeyIP: "address", KeyModel: "model", KeyAttr: "%s of a client", KeyClaim: "%s claim", KeyHeader: "%s header",
	KeyQuery: "%s query parameter", KeyCookie: "%s cookie", KeyPath: "{%s} in the path", KeyBody: "%s in the body",
}

func (r *Rule) describeKey() string {
	if r.HasKey(KeyGlobal) {
		return "all callers together get"
	}
	nouns := make([]string, len(r.Key))
	for i, part := range r.Key {
		nouns[i] = strings.Replace(keyNouns[part.Kind], "%s", part.Name, 1)
	}
	switch {
	case len(nouns) > 1:
		return "each combination of " + join(nouns, "and") + " gets"
	case r.HasKey(KeyClient):
		return "each client, or else each address, gets"
	}
	return "each " + nouns[0] + " gets"
}

func (r *Rule) describeNumbers() string {
	plans := r.namedPlans()
	if len(plans) == 1 && plans[0] == DefaultPlan {
		return r.DescribeLimit(DefaultPlan, Allowance{})
	}
	if !r.Limit.covers(DefaultPlan) || !r.Concurrent.covers(DefaultPlan) {
		plans = slices.DeleteFunc(plans, func(plan string) bool { return plan == DefaultPlan })
	}
	rank := func(plan string) uint { return uint(slices.Index(r.planOrder, plan)) } // The default comes last.
	slices.SortStableFunc(plans, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	for i, plan := range plans {
		name := plan
		if plan == DefaultPlan {
			name = "any other plan"
		}
		plans[i] = r.DescribeLimit(plan, Allowance{}) + " on " + name
	}
	return strings.Join(plans, "; ")
}

// DescribeLimit says what one client gets, such as "100 a minute (up to 20 at once)".
func (r *Rule) DescribeLimit(plan string, own Allowance) string {
	limit, limited, _ := r.NewLimit(plan, own)
	if !limited {
		return "no limit"
	}
	spec := limit.Spec()
	count := r.currency.Format(spec.Limit)
	switch {
	case spec.Limit == 0:
		return "nothing"
	case spec.Calendar != "":
		return fmt.Sprintf("%s a calendar %s (%s)", count, spec.Calendar, spec.Zone)
	case spec.Algorithm == flyball.AlgorithmConcurrent:
		return count + " in flight"
	case spec.Algorithm == flyball.AlgorithmSlidingLog:
		return count + " in any " + strings.TrimPrefix(spell(spec.Period), "1 ")
	}
	rate := count + " every " + spell(spec.Period)
	if unit, single := strings.CutPrefix(spell(spec.Period), "1 "); single {
		rate = count + strings.Replace(" a "+unit, "a hour", "an hour", 1)
	}
	switch spec.Algorithm {
	case flyball.AlgorithmLeakyBucket:
		if limit.Capacity() == 1 {
			return rate + " (evenly spaced, with no queue)"
		}
		return fmt.Sprintf("%s (evenly spaced, with up to %s waiting)", rate, words.Number(limit.Capacity()-1))
	case flyball.AlgorithmFixedWindow:
		return rate + " (in fixed windows)"
	case flyball.AlgorithmSlidingCounter:
		return rate + " (in a sliding window)"
	}
	if limit.Capacity() != spec.Limit {
		return fmt.Sprintf("%s (up to %s at once)", rate, r.currency.Format(limit.Capacity()))
	}
	return rate
}

func (r *Rule) describeCost() string {
	switch c := &r.Cost; {
	case c.Items:
		return "A request costs 1 for each element of a JSON array in its body, and otherwise 1"
	case c.Field != "":
		return "A request costs what " + c.Field + " in its body says"
	case r.IsPriced():
		return "A call to a model first pays the price of its prompt, and of tokens of output up to " + r.describeCostNumbers()
	case r.MetersLLM():
		return "A call to a model first pays the tokens of its prompt, and tokens of output up to " + r.describeCostNumbers()
	case r.currency != money.None && !c.hasDefault && c.Routes == nil && r.Settle != nil:
		return "A request is admitted while any money is left"
	}
	return "A request costs " + r.describeCostNumbers()
}

func (r *Rule) describeCostNumbers() string {
	c, currency := &r.Cost, r.CostCurrency()
	if len(c.Routes) == 0 {
		return currency.Format(c.Default)
	}
	var costs []string
	for _, byRoute := range c.Routes {
		costs = append(costs, currency.Format(byRoute.Cost)+" for "+byRoute.Route.String())
	}
	return strings.Join(costs, ", ") + ", and otherwise " + currency.Format(c.Default)
}

func (r *Rule) describeSettle() string {
	if r.Settle.LLM {
		return "The charge is then corrected to the usage that the response states"
	}
	return "The charge is then corrected to " + r.Settle.Describe(" plus ", ", or else to ", func(kind, name string) string {
		switch kind {
		case "bytes":
			return "the bytes of the response"
		case "json":
			kind = "JSON field"
		}
		return fmt.Sprintf("the response's %s %s", kind, name)
	})
}

func (c *Count) describe() string {
	var kinds []string
	for i := 0; i < len(c.Statuses); i++ {
		status := c.Statuses[i]
		if status%100 == 0 && i+99 < len(c.Statuses) && c.Statuses[i+99] == status+99 {
			kinds, i = append(kinds, strconv.Itoa(status/100)+"xx"), i+99
		} else {
			kinds = append(kinds, strconv.Itoa(status))
		}
	}
	if len(kinds) > 0 {
		kinds[0] = "status " + kinds[0]
	}
	for _, name := range c.Headers {
		kinds = append(kinds, "the header "+string(name))
	}
	return "Only responses with " + join(kinds, "or") + " count"
}

func texts[T fmt.Stringer](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = value.String()
	}
	return all
}

// spell writes d in the largest unit that divides it, such as "15 minutes".
func spell(d time.Duration) string {
	for _, unit := range []string{"day", "hour", "minute", "second", "millisecond"} {
		if d%timeUnits[unit] == 0 && (unit != "day" || d > day) {
			return words.Count(int64(d/timeUnits[unit]), unit)
		}
	}
	return d.String()
}
