package config

import (
	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules/route"
)

var everyRoute = []route.Pattern{route.MustParse("/")}

// validateCharges makes sure that no route of a layer has more limits than one request can pay. It leaves
// out shadow rules, which give way, and those with conditions, which are there to keep them apart.
func (f *File) validateCharges(p place, layer Layer) {
	var (
		patterns []route.Pattern
		owners   []int // Each is the index of a pattern's rule.
		excepts  = make([]*route.Table, len(f.Rules))
		total    int
	)
	for i := range f.Rules {
		r := &f.Rules[i]
		if r.At != layer || r.Shadow || r.When.Plans != nil || r.When.Models != nil || r.When.Headers != nil {
			continue
		}
		routes := r.Match
		if routes == nil {
			routes = everyRoute
		}
		for _, pattern := range routes {
			patterns, owners = append(patterns, pattern), append(owners, i)
		}
		total += r.charges()
		if r.Except != nil {
			excepts[i] = route.NewTable(r.Except)
		}
	}
	if total <= flyball.MaxCharges || len(p.report.errors) > 0 {
		return
	}

	table := route.NewTable(patterns)
	var request route.Request
	var hits []int
	for _, pattern := range patterns {
		if pattern.Example(&request) != nil {
			continue
		}
		hits = table.Match(&request, hits)
		charges := 0
		for n, hit := range hits {
			i := owners[hit]
			if n > 0 && owners[hits[n-1]] == i || excepts[i].Covers(&request) {
				continue
			}
			charges += f.Rules[i].charges()
			if charges > flyball.MaxCharges {
				p.index(i).errorf("with this rule every request to %s meets over %d limits, "+
					"counting per_address and ban: narrow or merge the rules", pattern, flyball.MaxCharges)
				return
			}
		}
	}
}

// charges returns how many limits the rule puts on a request.
func (r *Rule) charges() int { return 1 + trues(r.PerAddress > 0, r.Ban != nil) }
