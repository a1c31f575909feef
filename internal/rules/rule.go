package rules

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/cost/llm"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/glob"
	"github.com/flyball/flyball/internal/httpx/keyed"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/route"
)

// A rule is a config.Rule made ready for requests. All that a plain one needs
// for a request stands here, since with many rules each further fetch misses the cache.
type rule struct {
	byPlan      []allowance
	defaultCost int64
	costs       *route.Table
	index       int
	doors       [doorCount]bool
	byClient    bool // It has the default key.
	conditional bool // It has except or when, or is for an LLM API.
	forLLM      bool
	use         bodyUse
	plain       bool // It has no shadow, per_address, ban, count, settle, concurrent or queue.

	*config.Rule
	except  *route.Table
	headers []headerCondition
	models  []glob.Pattern
	ban     flyball.Limit
	refusal ownRefusal
	notify  []int // These are percentages.

	warnedOfMissing atomic.Bool
}

// An allowance is a rule's limits for one plan or client. The zero allowance is unlimited.
type allowance struct {
	limit   flyball.Limit
	address flyball.Limit // It is set under per_address.
	strikes flyball.Limit // It is set under a ban.
}

func (a *allowance) limited() bool { return a.limit != flyball.Limit{} }

// durable reports whether a restart must not forget what is spent.
func (a *allowance) durable() bool { return a.limited() && core.DefOf(a.limit).Durable }

func (r *rule) compile(source *config.Rule, index int, plans []string) (err error) {
	r.Rule, r.index, r.except = source, index, tableOf(source.Except)
	r.defaultCost = r.Cost.Default
	r.refusal = ownRefusalOf(r.Refusal)
	for _, share := range r.Notify {
		r.notify = append(r.notify, int(share))
	}
	r.byClient = len(r.Key) == 1 && r.HasKey(config.KeyClient)
	r.conditional = len(r.Except)+len(r.When.Plans)+len(r.When.Headers) > 0 || r.IsForLLM()
	r.forLLM = r.IsForLLM()
	r.use = bodyUse{
		when: len(r.When.Models) > 0,
		key:  r.HasKey(config.KeyBody) || r.HasKey(config.KeyModel),
		cost: r.MetersLLM() || r.Cost.InBody(),
	}
	for _, model := range r.When.Models {
		r.models = append(r.models, glob.Compile(llm.NormalizeModel(model)))
	}
	r.plain = !r.Shadow && r.PerAddress <= 0 && r.Ban == nil && !r.estimates() && r.Concurrent == nil && !r.queues()
	edge := r.At == config.Edge
	r.doors = [doorCount]bool{Gateway: edge, ForwardAuth: edge && len(r.BeyondForwardAuth()) == 0, App: !edge, Replay: true}

	var priced []route.Pattern
	for _, cost := range r.Cost.Routes {
		priced = append(priced, cost.Route)
	}
	r.costs = tableOf(priced)
	for name, values := range r.When.Headers {
		r.headers = append(r.headers, newHeaderCondition(string(name), values))
	}
	slices.SortFunc(r.headers, func(a, b headerCondition) int { return strings.Compare(a.name, b.name) })
	if r.Ban != nil {
		r.ban = flyball.Limit(core.NewBan(r.Name, core.FailureMode(r.OnFailure)))
	}
	r.byPlan = make([]allowance, len(plans))
	for i, plan := range plans {
		if r.byPlan[i], err = r.allow(plan, config.Allowance{}); err != nil {
			return err
		}
	}
	return nil
}

// allow makes the limits of a client on plan, with its own numbers if any.
func (r *rule) allow(plan string, own config.Allowance) (a allowance, err error) {
	var limited bool
	a.limit, limited, err = r.NewLimit(plan, own)
	if !limited {
		return a, err
	}
	if r.PerAddress > 0 {
		a.address, err = keyed.AddressLimit(a.limit, int64(r.PerAddress))
	}
	a.address = core.InCurrency(a.address, r.Currency())
	if err == nil && r.Ban != nil {
		spec := a.limit.Spec()
		a.strikes, err = flyball.NewLimit(flyball.Spec{
			Name: r.Name + "/strikes", Algorithm: flyball.AlgorithmSlidingLog, OnFailure: flyball.FailAllow,
			Limit: r.Ban.After, Period: cmp.Or(spec.Period, longestSpan[spec.Calendar]),
		})
	}
	return a, err
}

// longestSpan is the time in which refusals add up under a calendar quota.
var longestSpan = map[flyball.CalendarUnit]time.Duration{
	flyball.Day: 24 * time.Hour, flyball.Week: 7 * 24 * time.Hour, flyball.Month: 31 * 24 * time.Hour,
}

// cost returns the highest cost that applies. A route lowers it below the default only if it covers the request.
func (r *rule) cost(target *route.Request) int64 {
	if r.costs == nil {
		return r.defaultCost
	}
	var cost int64
	covered := false
	for _, i := range r.costs.Match(target, make([]int, 0, 8)) {
		priced := &r.Cost.Routes[i]
		cost, covered = max(cost, priced.Cost), covered || priced.Route.Covers(target)
	}
	if !covered {
		cost = max(cost, r.defaultCost)
	}
	return cost
}

func (r *rule) queues() bool { return r.Algorithm == flyball.AlgorithmLeakyBucket }

// estimates reports whether the response may correct the rule's charge.
func (r *rule) estimates() bool { return r.Count != nil || r.Settle != nil }
