package rules

import (
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/glob"
	"github.com/flyball/flyball/internal/rules/route"
)

// An index finds the rules that may apply to a request, without looking at the others.
type index struct {
	general  routes
	byHeader []headerRoutes
}

// headerRoutes holds the rules that ask for exact values of one header, such as one rule for each tenant.
type headerRoutes struct {
	name    string
	byValue map[string]*routes
}

type routes struct {
	table    *route.Table
	patterns []route.Pattern
	rules    []*rule // Each is the rule of a pattern.
}

// A candidate is a rule and one of its patterns that matches.
type candidate struct {
	rule    *rule
	pattern *route.Pattern
}

var everything = []route.Pattern{route.MustParse("/")}

func newIndex(rules []rule) (x index) {
	for i := range rules {
		r := &rules[i]
		exact := slices.IndexFunc(r.headers, func(c headerCondition) bool { return c.exact })
		if exact < 0 {
			x.general.add(r)
			continue
		}
		condition := r.headers[exact]
		at := slices.IndexFunc(x.byHeader, func(h headerRoutes) bool { return h.name == condition.name })
		if at < 0 {
			at = len(x.byHeader)
			x.byHeader = append(x.byHeader, headerRoutes{condition.name, map[string]*routes{}})
		}
		for _, value := range condition.globs {
			byValue := x.byHeader[at].byValue
			if byValue[value[0]] == nil {
				byValue[value[0]] = new(routes)
			}
			byValue[value[0]].add(r)
		}
	}
	x.general.table = route.NewTable(x.general.patterns)
	for _, header := range x.byHeader {
		for _, rs := range header.byValue {
			rs.table = route.NewTable(rs.patterns)
		}
	}
	return x
}

func (rs *routes) add(r *rule) {
	patterns := r.Match
	if len(patterns) == 0 {
		patterns = everything
	}
	for _, p := range patterns {
		rs.patterns, rs.rules = append(rs.patterns, p), append(rs.rules, r)
	}
}

// find sets t.candidates, in the order of the policy.
func (x *index) find(req *Request, t *Ticket) {
	t.candidates = t.candidates[:0]
	x.general.find(t)
	general := len(t.candidates)
	for _, header := range x.byHeader {
		var seen []*routes
		for _, value := range req.header(header.name) {
			if rs := header.byValue[strings.ToLower(value)]; rs != nil && !slices.Contains(seen, rs) {
				seen = append(seen, rs)
				rs.find(t)
			}
		}
	}
	if len(t.candidates) > general {
		slices.SortStableFunc(t.candidates, func(a, b candidate) int { return a.rule.index - b.rule.index })
	}
}

func (rs *routes) find(t *Ticket) {
	t.hits = rs.table.Match(&t.target, t.hits)
	for _, i := range t.hits {
		t.candidates = append(t.candidates, candidate{rs.rules[i], &rs.patterns[i]})
	}
}

// applies checks all but the rule's routes.
func (r *rule) applies(req *Request, t *Ticket) bool {
	if !r.doors[req.Door] {
		return false
	}
	if !r.conditional {
		return true
	}
	if len(r.When.Plans) > 0 && !slices.Contains(r.When.Plans, t.engine.plans[t.PlanIndex]) {
		return false
	}
	for i := range r.headers {
		if condition := &r.headers[i]; !slices.ContainsFunc(req.header(condition.name), condition.holds) {
			return false
		}
	}
	return !r.except.Covers(&t.target) && (!r.forLLM || r.appliesToCall(req, t))
}

type headerCondition struct {
	name  string
	globs []glob.Pattern // They are in lower case.
	exact bool           // None of them has a star.
}

func newHeaderCondition(name string, values []string) headerCondition {
	c := headerCondition{name: name, exact: true}
	for _, value := range values {
		c.globs = append(c.globs, glob.Compile(strings.ToLower(value)))
		c.exact = c.exact && !strings.Contains(value, "*")
	}
	return c
}

func (c *headerCondition) holds(value string) bool {
	value = strings.ToLower(value)
	return slices.ContainsFunc(c.globs, func(p glob.Pattern) bool { return p.Matches(value) })
}
