package rules

import (
	"slices"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// checkBan notes an operator's ban of key under a rule.
func (t *Ticket) checkBan(kind overrides.Kind, rule string, key string) {
	if ban, ok := t.overrides.InForce(kind, rule, key, t.engine.options.Now); ok {
		if left := ban.Until.Sub(t.engine.options.Now()); left > t.bannedFor {
			t.bannedFor, t.bannedBy = left, rule
		}
	}
}

// checkClientBan notes a ban of a client under all rules, also one from when its name was an unknown value.
func (t *Ticket) checkClientBan(name string) {
	if name != "" && len(t.overrides) > 0 {
		t.checkBan(overrides.ClientBan, overrides.AllRules, keys.Value(name))
		t.checkBan(overrides.Ban, overrides.AllRules, keys.Value(name))
	}
}

// refuseBanned refuses for an operator's ban, without asking the store.
func (t *Ticket) refuseBanned() {
	t.Verdict, t.Decision = observe.Banned, flyball.Decision{RetryAfter: t.bannedFor}
	t.leaveUnjudged()
	for i, met := range slices.Backward(t.Met) { // Going backwards makes the first one bind.
		if r := t.rule(i); met.Role == Main && !r.Shadow && (t.bannedBy == overrides.AllRules || t.bannedBy == r.Name) {
			t.markBanned(i, t.bannedFor)
		}
	}
	t.refuse(observe.Banned)
}

// An overrideUse is what the limits of an override depend on.
type overrideUse struct {
	value      string
	rule, plan int
}

// withOverride returns the limits that an operator gave key under r, or else a.
func (e *Engine) withOverride(all overrides.View, r *rule, key string, plan int, a *allowance) (*allowance, core.Override) {
	override, ok := all.InForce(overrides.Limit, r.Name, key, e.options.Now)
	if !ok {
		return a, core.Override{}
	}
	use := overrideUse{override.Value, r.index, plan}
	parsed, ok := e.overridden.Load(use)
	if !ok {
		var own *allowance
		stored, err := overrides.Decode(override)
		if err == nil {
			own, err = r.allowText(e.plans[plan], stored.Limit)
		}
		e.log.Error("an override no longer fits its rule, and is ignored", err)
		parsed, _ = e.overridden.LoadOrStore(use, own)
	}
	if own := parsed.(*allowance); own != nil {
		return own, override
	}
	return a, core.Override{}
}

// allowText makes limits from a rate or, for a concurrency rule, a number of slots.
func (r *rule) allowText(plan, text string) (*allowance, error) {
	own, err := config.ParseAllowance(text)
	if err != nil {
		return nil, err
	}
	a, err := r.allow(plan, own)
	if err != nil {
		return nil, err
	}
	return &a, nil
}
