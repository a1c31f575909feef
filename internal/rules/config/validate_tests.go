package config

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// These bound a file of tests. The bounds of a policy file apply to it too.
const (
	MaxTestRequests = 10_000_000
	firstTestYear   = 2000
	lastTestYear    = 2099
)

// LoadTests reads the tests at path, and holds the rules and plans that they name to policy.
// What is wrong within the file comes as [Problems].
func LoadTests(path string, policy *File) ([]Test, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	root, err := parseFile(path, data, `start it with "tests:"`)
	if err != nil {
		return nil, err
	}
	r := &report{path: path, expanded: map[string]string{}}
	top := place{report: r, node: root, line: root.Line}
	var all Tests
	new(decoder).value(top, reflect.ValueOf(&all).Elem())
	if len(r.errors) == 0 {
		all.validate(top.at("tests"), policy)
	}
	return all.Tests, r.err()
}

func (all *Tests) validate(p place, policy *File) {
	requests := 0
	for i := range all.Tests {
		test := &all.Tests[i]
		steps := p.index(i).at("steps")
		test.schedule(steps, policy.Timezone)
		before := requests
		for j := range test.Steps {
			step := &test.Steps[j]
			step.validate(steps.index(j), policy)
			requests += step.Times
		}
		if requests == before {
			steps.errorf("has no request, so the test checks nothing")
		}
		if requests > MaxTestRequests {
			steps.errorf("takes the file past %d requests", MaxTestRequests)
			return
		}
	}
}

// schedule gives each step its time. The clock starts on a Monday that is the first of a month,
// unless the first step sets it.
func (t *Test) schedule(steps place, zone *time.Location) {
	now := time.Date(2024, time.January, 1, 0, 0, 0, 0, zone)
	for i := range t.Steps {
		step, p := &t.Steps[i], steps.index(i)
		if step.Wait != nil {
			now = now.Add(*step.Wait)
		}
		if step.At != "" {
			at, err := parseInstant(step.At, zone)
			switch {
			case err != nil:
				p.at("at").errorf("%v", err)
			case i > 0 && at.Before(now):
				p.at("at").errorf("is in the past: the clock is at %s by then", now.In(zone).Format(time.RFC3339))
			default:
				now = at
			}
		}
		step.Time = now
		last := time.Date(lastTestYear+1, time.January, 1, 0, 0, 0, 0, zone)
		if step.Every.Seconds()*float64(max(step.Times-1, 0)) >= last.Sub(now).Seconds() {
			p.errorf("takes the clock past the year %d", lastTestYear)
			return
		}
		now = now.Add(step.Every * time.Duration(max(step.Times-1, 0)))
	}
	t.Start = t.Steps[0].Time
}

func parseInstant(text string, zone *time.Location) (time.Time, error) {
	spelled := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		at, err := time.ParseInLocation(layout, spelled, zone)
		if err == nil && at.Year() >= firstTestYear {
			return at, nil
		}
	}
	const format = "%q is not a time from %d on: write it like 2030-01-31, 2030-01-31 23:59:00 or 2030-01-31T23:59:00Z"
	return time.Time{}, fmt.Errorf(format, text, firstTestYear)
}

func (s *Step) validate(p place, policy *File) {
	s.Line = p.line
	if s.Wait != nil || s.At != "" {
		if len(p.node.Content) > 2 {
			p.errorf(`moves the clock, and can do nothing else: start another step with "- "`)
		}
		return
	}
	words := strings.Fields(s.Request)
	switch {
	case len(words) == 0:
		p.errorf("needs one of request, wait and at")
	case len(words) != 2 || !httpguts.ValidHeaderFieldName(words[0]):
		p.at("request").errorf("needs a method and a URL, such as GET /v1/users")
	default:
		s.Method, s.URL = words[0], words[1]
	}
	if s.Times == 0 && p.at("times").node != nil {
		p.at("times").errorf("must be at least 1")
	}
	s.Times = max(s.Times, 1)
	if s.Every > 0 && s.Times == 1 {
		p.at("every").errorf("has no effect without times")
	}
	s.Response.Status = cmp.Or(s.Response.Status, 200)
	checkTestPlan(p.at("plan"), &s.Plan, policy)
	checkHeaderNames(p.at("headers"), s.Headers)
	checkHeaderNames(p.at("response").at("headers"), s.Response.Headers)
	s.Expect.validate(p.at("expect"), policy)
}

func (e *Expectation) validate(p place, policy *File) {
	checkTestPlan(p.at("plan"), &e.Plan, policy)
	checkHeaderNames(p.at("headers"), e.Headers)
	if e.Rule != "" {
		testedRule(p.at("rule"), e.Rule, policy)
	}
	for _, name := range e.ShadowRefused {
		if rule := testedRule(p.at("shadow_refused"), name, policy); rule != nil && !rule.Shadow {
			p.at("shadow_refused").errorf("%s is not a shadow rule", rule.Name)
		}
	}
	checkTestAmounts(p.at("charged"), e.Charged, policy)
	checkTestAmounts(p.at("remaining"), e.Remaining, policy)
}

func checkHeaderNames(p place, headers map[string]string) {
	for name := range headers {
		if !httpguts.ValidHeaderFieldName(name) {
			p.at(name).errorf("is not the name of a header")
		}
	}
}

func checkTestAmounts(p place, amounts map[string]Quantity, policy *File) {
	for name, amount := range amounts {
		rule := testedRule(p.at(name), name, policy)
		if rule != nil && amount.Units != 0 && amount.Currency != rule.Currency() {
			p.at(name).errorf("is not in the unit of that rule: write it like %s", rule.Currency().Compact(5))
		}
	}
}

func checkTestPlan(p place, name *string, policy *File) {
	if *name == "" {
		return
	}
	plan, known := policy.PlanNamed(*name)
	if !known && policy.PlansListed() {
		p.errorf("there is no plan %q: %s", *name, suggest(*name, policy.Plans...))
	}
	*name = plan
}

// testedRule returns the rule that has a limit of that name, or reports that there is none.
func testedRule(p place, name string, policy *File) *Rule {
	rule := policy.Rule(strings.TrimSuffix(strings.ToLower(name), "/address"))
	if rule == nil {
		var names []string
		for i := range policy.Rules {
			names = append(names, policy.Rules[i].Name)
		}
		p.errorf("there is no rule %q: %s", name, suggest(name, names...))
	}
	return rule
}
