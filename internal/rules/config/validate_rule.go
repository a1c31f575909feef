package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/route"
)

// DefaultPerAddress is the multiple for a key that a caller can invent.
const DefaultPerAddress Multiple = 10

func (f *File) validateRules(p place) {
	if f.Rules == nil && f.Envoy == nil && (f.Gateway == nil || !f.Gateway.Shed) {
		p.errorf(`is missing, so nothing would be limited: add a rule, or write "rules: []" if you mean that`)
	}
	if len(f.Rules) > MaxRules {
		p.errorf("there are over %d", MaxRules)
		return
	}
	f.ruleIndex = make(map[string]int, len(f.Rules))
	for i := 0; i < len(f.Rules) && len(p.report.errors) <= MaxProblems; i++ {
		r, at := &f.Rules[i], p.index(i)
		name := at.at("name")
		checkName(name, r.Name)
		if first, taken := f.ruleIndex[strings.ToLower(r.Name)]; taken && r.Name != "" {
			name.errorf("%q already names the rule on line %d: each rule needs its own name", r.Name, p.index(first).line)
		} else {
			f.ruleIndex[strings.ToLower(r.Name)] = i
		}
		f.validateRule(at, r)
	}
	f.validateCharges(p, Edge)
	f.validateCharges(p, App)
}

func (f *File) validateRule(p place, r *Rule) {
	checkWord(p.at("at"), &r.At, layers)
	checkWord(p.at("algorithm"), &r.Algorithm, algorithms)
	checkWord(p.at("on_failure"), &r.OnFailure, failureModes)
	r.Timezone, r.planOrder = cmp.Or(r.Timezone, f.Timezone), f.Plans
	r.validateCurrency(p)
	r.validateCost(p)
	r.validateMatch(p)
	r.validateKey(p)
	f.validateRulePlans(p, r)
	if r.validateKind(p) {
		r.validateNumbers(p)
	}
	r.validateBan(p.at("ban"))
	r.Refusal.validate(p.at("refusal"))
	f.validateLayer(p, r)
}

// usualMethods are HTTP's and WebDAV's, and PURGE, which caches know.
var usualMethods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE " +
	"PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH")

func (r *Rule) validateMatch(p place) {
	for i, pattern := range r.Match {
		if method := pattern.Method(); method != "" && !slices.Contains(usualMethods, method) {
			p.at("match").index(i).warnf("%s is no usual method, so the route may never match: %s",
				method, suggest(method, usualMethods[:7]...))
		}
	}
	if r.Match != nil && len(r.Match) == 0 {
		p.at("match").errorf("is empty: list routes, or remove it to match every request")
	}
	if r.When.Plans != nil && len(r.When.Plans) == 0 {
		p.at("when").at("plans").errorf("is empty: list plans, or remove it")
	}
	if r.When.Models != nil && len(r.When.Models) == 0 {
		p.at("when").at("models").errorf("is empty: list models, or remove it")
	}
	for name, values := range r.When.Headers {
		if len(values) == 0 {
			p.at("when").at("headers").at(string(name)).errorf(`is empty: list values, or write "*" for any`)
			break
		}
	}
	if r.Count != nil && len(r.Count.Statuses)+len(r.Count.Headers) == 0 {
		p.at("count").errorf("is empty, so nothing would count: list statuses, such as [401, 403]")
	}
}

func (r *Rule) validateKey(p place) {
	const mostParts = 8
	if len(r.Key) == 0 {
		r.Key = []KeyPart{{Kind: KeyClient}}
	}
	if len(r.Key) > mostParts {
		p.at("key").errorf("has over %d parts", mostParts)
		return
	}
	inventable := true
	for i, part := range r.Key {
		switch at := p.at("key").index(i); {
		case slices.Index(r.Key, part) < i:
			at.errorf("is given twice")
		case part.Kind == KeyGlobal && len(r.Key) > 1:
			at.errorf("global is one allowance for everyone, and does not combine with other keys")
		case part.Kind == KeyPath && !p.at("match").unread() &&
			!slices.ContainsFunc(r.Match, func(m route.Pattern) bool { return m.HasWildcard(part.Name) }):
			at.errorf("%q names a wildcard that no route in match has: write it there in braces, as in /users/{id}", part.String())
		}
		inventable = inventable && (part.Kind == KeyHeader || part.Kind == KeyQuery || part.Kind == KeyCookie)
	}
	switch {
	case r.PerAddress == 0 && inventable:
		r.PerAddress = DefaultPerAddress
	case r.PerAddress == 0:
		r.PerAddress = Off
	case r.PerAddress > 0 && len(r.Key) == 1 && (r.HasKey(KeyIP) || r.HasKey(KeyGlobal)):
		p.at("per_address").errorf("adds nothing to a rule keyed on %s: remove it", r.Key[0])
	}
}

// validateKind checks that the rule's settings go together, and reports whether they do.
func (r *Rule) validateKind(p place) bool {
	sound := true
	forbid := func(field string, set bool, reason string) {
		if set {
			p.at(field).errorf("%s", reason)
			sound = false
		}
	}
	if r.Concurrent != nil {
		forbid("limit", r.Limit != nil, "does not go with concurrent: make two rules, which a request pays together")
		const reason = "does not apply to a concurrent rule: remove it"
		forbid("algorithm", r.Algorithm != "", reason)
		forbid("burst", r.Burst != nil, reason)
		forbid("queue", r.Queue != nil, reason)
		forbid("count", r.Count != nil, reason)
		forbid("settle", r.Settle != nil, reason)
		forbid("ban", r.Ban != nil, reason)
		forbid("prefetch", r.Prefetch, core.WhyNoPrefetch(core.AlgorithmConcurrent))
		return sound
	}
	forbid("limit", r.Limit == nil && !p.at("concurrent").unread(), "is missing: write it like limit: 100/min, or set concurrent")
	if p.at("algorithm").unread() || p.at("limit").unread() {
		return false
	}
	leaky := r.Algorithm == flyball.AlgorithmLeakyBucket
	forbid("burst", r.Burst != nil && !r.isTokenBucket(), fmt.Sprintf("applies only to token_bucket, not %s: remove it", r.Algorithm))
	forbid("queue", r.Queue != nil && !leaky, `applies only to a leaky bucket: add "algorithm: leaky_bucket"`)
	const noRefunds = "does not go with leaky_bucket, whose places are never refunded: use token_bucket"
	forbid("count", r.Count != nil && leaky, noRefunds)
	forbid("settle", r.Settle != nil && leaky, noRefunds)
	noPrefetch := core.WhyNoPrefetch(core.Algorithm(r.Algorithm))
	forbid("prefetch", r.Prefetch && noPrefetch != "", noPrefetch)
	var quotas, periods bool
	for _, rate := range r.Limit {
		quotas, periods = quotas || rate.Calendar != "", periods || rate.Period != 0
	}
	forbid("burst", sound && r.Burst != nil && quotas && !periods, errQuota.Error())
	return sound
}

func (r *Rule) isTokenBucket() bool {
	return r.Algorithm == "" || r.Algorithm == flyball.AlgorithmTokenBucket
}

var errQuota = errors.New("day, week and month make a calendar quota, which is a fixed_window with no burst or queue: " +
	"for a rolling period write 24h, 7d or 30d")

// validateNumbers makes the limit of each plan that the rule names.
func (r *Rule) validateNumbers(p place) {
	for _, plan := range plansOf(r.Burst) {
		if r.Burst[plan].Units == 0 {
			p.at("burst").ofPlan(plan).errorf("must be at least 1, which allows no burst")
		}
	}
	at := p.at("limit")
	if r.Concurrent != nil {
		at = p.at("concurrent")
	}
	for _, plan := range r.namedPlans() {
		limit, limited, err := r.NewLimit(plan, Allowance{})
		if err != nil {
			at.ofPlan(plan).errorf("%v", err)
			return
		}
		if cost := r.Cost.highest(); limited && !r.IsPriced() && limit.Capacity() > 0 && cost > limit.Capacity() {
			at.ofPlan(plan).warnf("admits at most %s at once, so a request that costs %s is always refused",
				r.currency.Compact(limit.Capacity()), r.currency.Compact(cost))
		}
	}
}

// namedPlans returns the plans that have numbers of their own, DefaultPlan among them.
func (r *Rule) namedPlans() []string {
	plans := slices.Concat(plansOf(r.Limit), plansOf(r.Burst), plansOf(r.Queue), plansOf(r.Concurrent))
	slices.Sort(plans)
	return slices.Compact(plans)
}

func (c Cost) highest() int64 {
	highest := c.Default
	for _, byRoute := range c.Routes {
		highest = max(highest, byRoute.Cost)
	}
	return highest
}

// NewLimit makes the limit that [Rule.Spec] describes, or says why own does not suit the rule.
func (r *Rule) NewLimit(plan string, own Allowance) (limit flyball.Limit, limited bool, err error) {
	switch concurrent := r.Concurrent != nil; {
	case concurrent && (own.Concurrent == nil && own.Limit != nil || own.Burst != nil || own.Queue != nil):
		return limit, false, errors.New("the rule limits requests in flight: give a number, such as 20")
	case !concurrent && own.Limit == nil && own.Concurrent != nil:
		return limit, false, errors.New("the rule limits a rate: give a period too, as in 100/min")
	case own.Burst != nil && own.Burst.Units == 0:
		return limit, false, errors.New("a burst is at least 1")
	}
	spec, limited := r.Spec(plan, own)
	if !limited {
		return limit, false, nil
	}
	if err := r.checkCurrency(r.numbersOf(plan, own)); err != nil {
		return limit, false, err
	}
	isOtherAlgorithm := r.Algorithm != "" && r.Algorithm != flyball.AlgorithmFixedWindow
	if spec.Calendar != "" && (own.Burst != nil || own.Queue != nil || isOtherAlgorithm) {
		return limit, false, errQuota
	}
	spec.Name = cmp.Or(spec.Name, "unnamed")
	if limit, err = flyball.NewLimit(spec); err != nil {
		return limit, false, errors.New(strings.TrimPrefix(err.Error(), fmt.Sprintf("%v %q: ", flyball.ErrInvalidLimit, spec.Name)))
	}
	return core.InCurrency(limit, r.currency), true, nil
}

func (r *Rule) validateBan(p place) {
	if r.Ban == nil {
		return
	}
	if r.Ban.After < 1 {
		p.at("after").errorf("must be at least 1")
	}
	if r.Ban.For <= 0 {
		p.at("for").errorf("must be a length of time, such as 15m")
	}
	if !r.HasKey(KeyIP) && !r.HasKey(KeyClient) && !slices.Contains(r.Key, KeyPart{}) {
		p.errorf("needs ip or client in the rule's key, or one caller could lock out another: add ip to the key")
	}
}

// validateLayer settles where the rule is enforced, and warns of what cannot work there.
func (f *File) validateLayer(p place, r *Rule) {
	hasEdge := f.hasEdge || f.Gateway != nil || f.API != nil
	switch {
	case r.At == "" && hasEdge:
		r.At = Edge
	case r.At == "":
		r.At = App
	case r.At == Edge && !hasEdge:
		p.at("at").warnf("is edge, but the file has no gateway or api, so nothing enforces the rule %q", r.Name)
	}
	if r.At != Edge {
		return
	}
	if settings := r.BeyondForwardAuth(); f.API != nil && f.Gateway == nil && settings != nil {
		p.warnf("forward auth skips the rule %q, because %s cannot work without the body or the response", r.Name, join(settings, "and"))
	}
	if f.Gateway == nil {
		return
	}
	if plan := r.clientsPlan(); plan != "" && !f.Clients.Any() && f.API == nil {
		p.warnf("names the plan %s, but there is no clients section, so every caller is anonymous", plan)
	}
	if r.HasKey(KeyClaim) && f.Clients.JWT == nil {
		p.at("key").warnf("uses a claim, but there is no clients.jwt, so every request is keyed by its address")
	}
	if r.HasKey(KeyAttr) && f.Clients.File == "" && f.Clients.Lookup == nil {
		p.at("key").warnf("uses an attr, but there is no clients.file or lookup, so every request is keyed by its address")
	}
}
