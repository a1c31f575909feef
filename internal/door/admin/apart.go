package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
)

const mostHints = 3

// noteApart names the rules that could limit a client or an address under keys that only its requests bring.
// No store can list those keys.
func (r *Report) noteApart(engine *rules.Engine) {
	if r.Kind != "client" && r.Kind != "address" {
		return
	}
	var hints []string
	all := engine.File().Rules
	for i := range all {
		rule := &all[i]
		unknown := r.unknownParts(rule)
		if len(unknown) == 0 || !r.isBoundBy(engine, rule) {
			continue
		}
		r.Apart = append(r.Apart, rule.Name)
		hints = append(hints, fmt.Sprintf("The rule %s counts each %s apart: ask for %s.",
			rule.Name, strings.Join(unknown, " and "), r.keyToAskFor(rule)))
	}
	if len(hints) > 0 {
		r.addDoubt(fmt.Sprintf("Cannot tell what it has left under %s. %s",
			strings.Join(r.Apart, ", "), strings.Join(hints[:min(len(hints), mostHints)], " ")))
	}
}

// unknownParts returns the parts of a rule's key that the subject does not settle.
func (r *Report) unknownParts(rule *config.Rule) (unknown []string) {
	hasRow := slices.ContainsFunc(r.Rules, func(s Standing) bool { return s.Rule == rule.Name })
	if hasRow && len(rule.Key) == 1 {
		return nil
	}
	for _, part := range rule.Key {
		if part.Kind == config.KeyModel || keys.IsSecret(part.Kind) || part.Kind == config.KeyIP && r.Kind != "address" {
			unknown = append(unknown, part.String())
		}
	}
	return unknown
}

// isBoundBy reports whether a rule can refuse the subject. One whose plan is not known may have any.
func (r *Report) isBoundBy(engine *rules.Engine, rule *config.Rule) bool {
	if rule.Shadow || r.Plan == "" {
		return !rule.Shadow
	}
	if len(rule.When.Plans) > 0 && !slices.Contains(rule.When.Plans, r.Plan) {
		return false
	}
	client := engine.ClientNamed(r.Client)
	return engine.LimitsOf(rule.Name, engine.IndexOfPlan(r.Plan), &client, "").Own != (flyball.Limit{})
}

// keyToAskFor returns a key to look up, with capitals for the parts that the operator must fill in.
func (r *Report) keyToAskFor(rule *config.Rule) string {
	parts := make([]string, len(rule.Key))
	for i, part := range rule.Key {
		parts[i] = strings.ToUpper(part.String())
		if part.Kind == config.KeyClient || part.Kind == config.KeyIP && r.Kind == "address" {
			parts[i] = r.Client
		}
	}
	return strings.Join(parts, keys.Separator)
}

// addDoubt puts doubt in place of a verdict that gives the all-clear, and behind any other.
func (r *Report) addDoubt(doubt string) {
	r.Unsure = !r.Limited
	for _, allClear := range []string{notLimitedWords, noRuleWords} {
		if rest, found := strings.CutPrefix(r.Verdict, allClear); found {
			r.Verdict = doubt + rest
			return
		}
	}
	r.Verdict += " " + doubt
}
