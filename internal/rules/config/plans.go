package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (f *File) validatePlans(top place) {
	p := top.at("plans")
	f.plansDerived = f.plansDerived || len(f.Plans) == 0
	if f.plansDerived {
		f.Plans = f.namedPlans()
	}
	if len(f.Plans) > MaxPlans {
		p.errorf("there are over %d: give single clients their own limits instead", MaxPlans)
		f.Plans, p.report.unread = nil, append(p.report.unread, "rules")
	}
	for i := range f.Plans {
		f.Plans[i] = planName(f.Plans[i])
		at, plan := p.index(i), f.Plans[i]
		checkName(at, plan)
		if first := slices.IndexFunc(f.Plans, func(other string) bool { return strings.EqualFold(other, plan) }); first < i {
			at.errorf("%q and %q are the same plan: keep one spelling, once", f.Plans[first], plan)
		}
	}
	if !slices.Contains(f.Plans, Anonymous) {
		f.Plans = slices.Insert(f.Plans, 0, Anonymous)
	}
}

// namedPlans returns the plans that the rules name, Anonymous first and the rest by name.
func (f *File) namedPlans() []string {
	named := map[string]bool{}
	for i := range f.Rules {
		r := &f.Rules[i]
		for _, plan := range slices.Concat(r.When.Plans, plansOf(r.Limit), plansOf(r.Burst), plansOf(r.Queue), plansOf(r.Concurrent)) {
			named[planName(plan)] = true
		}
	}
	delete(named, DefaultPlan)
	delete(named, Anonymous)
	return append([]string{Anonymous}, slices.Sorted(maps.Keys(named))...)
}

// ofPlan returns the place of a plan's value in the per-plan map at p, or p if it has none of its own.
func (p place) ofPlan(plan string) place {
	if inner := p.at(plan); inner.node != nil {
		return inner
	}
	return p
}

func plansOf[T any](values PerPlan[T]) []string { return slices.Sorted(maps.Keys(values)) }

// PlansListed reports whether the file itself lists its plans, so that their order means something.
func (f *File) PlansListed() bool { return !f.plansDerived }

// PlanNamed returns the policy's spelling of a plan that came from outside, and whether it knows it.
// No name at all is DefaultPlan.
func (f *File) PlanNamed(name string) (plan string, known bool) {
	name = planName(name)
	if name == "" || name == DefaultPlan {
		return DefaultPlan, true
	}
	if i := slices.IndexFunc(f.Plans, func(plan string) bool { return strings.EqualFold(plan, name) }); i >= 0 {
		return f.Plans[i], true
	}
	return name, false
}

// CheckPlan says why a known client cannot be on plan: the file lists others, or a rule has no
// numbers for it.
func (f *File) CheckPlan(name string) error {
	plan, known := f.PlanNamed(name)
	if !known && f.PlansListed() {
		return fmt.Errorf("the policy has no plan %q: %s", plan, suggest(plan, f.Plans...))
	}
	for i := range f.Rules {
		if r := &f.Rules[i]; r.appliesTo(plan) && r.lacks(plan) != "" {
			if plan == DefaultPlan {
				return fmt.Errorf("a plan is needed, since rule %q has no default %s: %s", r.Name, r.lacks(plan), suggest("", f.Plans...))
			}
			return fmt.Errorf("rule %q has no %s for the plan %q, and no default: %s",
				r.Name, r.lacks(plan), plan, suggest(plan, f.Plans...))
		}
	}
	return nil
}

func (r *Rule) appliesTo(plan string) bool {
	return len(r.When.Plans) == 0 || slices.Contains(r.When.Plans, plan)
}

// clientsPlan returns a plan that the rule names and only a known client can be on, or "".
func (r *Rule) clientsPlan() string {
	for _, plan := range slices.Concat(r.When.Plans, r.namedPlans()) {
		if plan != Anonymous && plan != DefaultPlan {
			return plan
		}
	}
	return ""
}

// lacks names the per-plan map that should cover plan and does not, or returns "".
func (r *Rule) lacks(plan string) string {
	rate, _ := r.Limit.For(plan)
	switch {
	case !r.Limit.covers(plan):
		return "limit"
	case !r.Concurrent.covers(plan):
		return "concurrent"
	case rate.Period == 0 || rate.Count == 0:
		return ""
	case !r.Burst.covers(plan):
		return "burst"
	case !r.Queue.covers(plan):
		return "queue"
	}
	return ""
}

func (p PerPlan[T]) covers(plan string) bool {
	_, listed := p[plan]
	_, hasDefault := p[DefaultPlan]
	return p == nil || listed || hasDefault
}

// validateRulePlans checks that the rule names only real plans, and covers all that it applies to.
func (f *File) validateRulePlans(p place, r *Rule) {
	known := func(at place, plan string) {
		if plan == DefaultPlan || slices.Contains(f.Plans, plan) || len(p.report.errors) > MaxProblems {
			return
		}
		if listed := (place{report: p.report, field: "plans"}); !listed.unread() {
			at.errorf("%q is not one of the plans: %s", plan, suggest(plan, f.Plans...))
			p.report.unread = append(p.report.unread, at.field)
		}
	}
	for i := range r.When.Plans {
		r.When.Plans[i] = planName(r.When.Plans[i])
		known(p.at("when").at("plans").index(i), r.When.Plans[i])
	}
	missing := map[string][]string{}
	plans := f.Plans
	if slices.Contains(r.When.Plans, DefaultPlan) {
		plans = append(slices.Clip(plans), DefaultPlan)
	}
	for _, plan := range plans {
		if field := r.lacks(plan); field != "" && r.appliesTo(plan) {
			missing[field] = append(missing[field], plan)
		}
	}
	check := func(field string, plans []string) {
		for _, plan := range plans {
			if plan != DefaultPlan {
				known(p.at(field).at(plan), plan)
			}
		}
		if missing[field] != nil {
			p.at(field).errorf("has nothing for %s: add that, or a default", join(missing[field], "and"))
		}
	}
	check("limit", plansOf(r.Limit))
	check("burst", plansOf(r.Burst))
	check("queue", plansOf(r.Queue))
	check("concurrent", plansOf(r.Concurrent))
}
