// Package operator answers "why is this client limited?", and carries out resets, bans, overrides and top-ups.
package operator

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// An Operator acts on the clients of one version of a policy.
type Operator struct{ engine *rules.Engine }

// Of returns the Operator of engine.
func Of(engine *rules.Engine) Operator { return Operator{engine} }

func (op Operator) now() time.Time { return op.engine.Options().Now() }

// Reset forgets what a subject has spent on any plan, and the bans that it earned. An operator's ban
// stays, and so do top-ups.
func (op Operator) Reset(ctx context.Context, s Subject) (Who, error) {
	return op.act(ctx, s, func(who *resolved) error {
		if err := op.checkResettable(who); err != nil {
			return err
		}
		return op.forget(ctx, who, true)
	})
}

func (op Operator) act(ctx context.Context, s Subject, action func(*resolved) error) (Who, error) {
	who, err := op.resolve(ctx, s)
	if err != nil {
		return Who{}, err
	}
	return who.Who, action(who)
}

// forget resets bans and strikes, and with spending also the limits. Slots in use come back by themselves.
func (op Operator) forget(ctx context.Context, who *resolved, spending bool) error {
	var charges []flyball.Charge
	seen := map[[2]uint64]bool{}
	reset := func(limit flyball.Limit, key string) {
		if def := core.DefOf(limit); def != nil && def.Kind != core.Concurrent && !seen[def.ID] {
			seen[def.ID], charges = true, append(charges, limit.For(key))
		}
	}
	for _, account := range who.own() {
		name := account.rule.Name
		inForce := op.engine.LimitsOf(name, account.plan, &who.client, account.key)
		reset(inForce.Ban, account.key)
		for _, a := range append(op.engine.UsualLimits(name, account.plan, &who.client), inForce) {
			reset(a.Strikes, account.key)
			if spending {
				reset(a.Own, account.key)
			}
			if spending && who.address != "" {
				reset(a.Address, who.address)
			}
		}
	}
	for batch := range slices.Chunk(charges, flyball.MaxCharges) {
		if err := op.engine.Limiter().Reset(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// Ban refuses a subject for a time: under the named rule, or else on every route that is not skipped.
func (op Operator) Ban(ctx context.Context, s Subject, length time.Duration) (Who, error) {
	return op.act(ctx, s, func(who *resolved) (err error) {
		banned := who.banKeys()
		switch {
		case who.named != nil && who.named.Shadow:
			return badSubject("rule %q is a shadow rule, which refuses nobody", who.named.Name)
		case len(banned) == 0:
			return badSubject("%s is no known client, and no rule is keyed on such a value", who.Label)
		case who.named == nil && who.client.Known():
			id := overrides.ID(overrides.ClientBan, overrides.AllRules, who.callerKey())
			return op.setOverride(ctx, id, who, overrides.AllRules, "", length)
		}
		for _, key := range banned {
			err = cmp.Or(err, op.setOverride(ctx, overrides.ID(overrides.Ban, who.ruleName(), key), who, who.ruleName(), "", length))
		}
		return err
	})
}

// Unban lifts a subject's bans, earned or set by an operator. With a rule named, a ban under all rules stays.
func (op Operator) Unban(ctx context.Context, s Subject) (Who, error) {
	return op.act(ctx, s, func(who *resolved) (err error) {
		for _, key := range who.banKeys() {
			err = cmp.Or(err, op.remove(ctx, overrides.ID(overrides.Ban, who.ruleName(), key)))
			if who.named == nil {
				err = cmp.Or(err, op.remove(ctx, overrides.ID(overrides.ClientBan, overrides.AllRules, key)))
			}
		}
		for _, a := range who.own() {
			err = cmp.Or(err, op.remove(ctx, overrides.ID(overrides.Ban, a.rule.Name, a.key)))
		}
		return cmp.Or(err, op.forget(ctx, who, false))
	})
}

// Override gives a subject another limit, such as 1000/min or unlimited, for a time.
// The rule must be named, unless only one could limit the subject.
func (op Operator) Override(ctx context.Context, s Subject, limit string, length time.Duration) (Who, error) {
	return op.act(ctx, s, func(who *resolved) error {
		accounts := who.own()
		if len(accounts) != 1 {
			names := make([]string, min(len(accounts), 20))
			for i := range names {
				names[i] = accounts[i].rule.Name
			}
			return badSubject("name the rule to override; those that could limit %s are: %s",
				who.Label, cmp.Or(strings.Join(names, ", "), "none"))
		}
		a := accounts[0]
		if err := op.engine.CheckOverride(a.rule.Name, a.plan, limit); err != nil {
			return badSubject("%v", err)
		}
		id := overrides.ID(overrides.Limit, a.rule.Name, a.key)
		return op.setOverride(ctx, id, who, a.rule.Name, strings.TrimSpace(limit), length)
	})
}

// ClearOverride gives a subject its usual limits back.
func (op Operator) ClearOverride(ctx context.Context, s Subject) (Who, error) {
	return op.act(ctx, s, func(who *resolved) (err error) {
		for _, a := range who.own() {
			err = cmp.Or(err, op.remove(ctx, overrides.ID(overrides.Limit, a.rule.Name, a.key)))
		}
		return err
	})
}

func (op Operator) setOverride(
	ctx context.Context, id core.OverrideID, who *resolved, rule, limit string, length time.Duration,
) error {
	if length <= 0 || length > core.MaxPeriod {
		return badSubject("it must last more than no time, and at most 366 days")
	}
	if err := op.engine.Options().Persist(); err != nil {
		return err
	}
	value := overrides.Value{Label: who.Label, Rule: rule, Limit: limit}
	return op.engine.Store().SetOverride(ctx, core.Override{ID: id, Value: value.Encode(), Until: op.now().Add(length)})
}

func (op Operator) remove(ctx context.Context, id core.OverrideID) error {
	return op.engine.Store().SetOverride(ctx, core.Override{ID: id, Until: time.Unix(0, 0)})
}

// An Intervention is an operator's ban or override.
type Intervention struct {
	ID    string // Lift takes it.
	Label string
	Rule  string // It is empty in a ban under all rules.
	Limit string // It is empty in a ban.
	Until time.Time
}

// Interventions lists those in force, the soonest to end first.
func (op Operator) Interventions() []Intervention {
	var list []Intervention
	for id, o := range op.engine.Store().Overrides() {
		if stored, err := overrides.Decode(o); err == nil && o.Until.After(op.now()) {
			list = append(list, Intervention{hex.EncodeToString(id[:]), stored.Label, stored.Rule, stored.Limit, o.Until})
		}
	}
	slices.SortFunc(list, func(a, b Intervention) int { return cmp.Or(a.Until.Compare(b.Until), cmp.Compare(a.ID, b.ID)) })
	return list
}

// Lift ends the intervention with that ID.
func (op Operator) Lift(ctx context.Context, id string) error {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != len(core.OverrideID{}) {
		return badSubject("that is not the ID of a ban or an override")
	}
	return op.remove(ctx, core.OverrideID(raw))
}
