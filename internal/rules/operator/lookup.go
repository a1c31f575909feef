package operator

import (
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// A Standing is what a subject has left under one limit.
type Standing struct {
	Rule   string        // It is the rule's name, or RULE/address.
	Label  string        // It says whose count this is.
	Limit  flyball.Limit // It is zero if the subject is unlimited.
	Shared bool          // Others draw on it too, so an action changes it only when its rule is named.
	Shadow bool

	// Untold, if set, is advice: this instance cannot tell the subject's limit, and knows only its bans.
	Untold string

	Costs          Costs
	flyball.Result // It is that of a charge of Costs.Most.

	BannedUntil   time.Time // The ban is the rule's or an operator's.
	OverrideUntil time.Time // It is set if Limit is an operator's.

	BannedHereUntil time.Time // It leaves out the bans under all rules.
	BansOfAll       []string  // These are their IDs.
}

// Lookup returns what remains to a subject under each rule that could limit it, and spends nothing.
func (op Operator) Lookup(ctx context.Context, s Subject) (Who, []Standing, error) {
	who, err := op.resolve(ctx, s)
	if err != nil {
		return Who{}, nil, err
	}
	var (
		standings []Standing
		charges   []flyball.Charge
		owners    []int // Each is the index in standings of a charge.
	)
	ask := func(c flyball.Charge) {
		charges, owners = append(charges, c.As(flyball.Check)), append(owners, len(standings)-1)
	}
	for _, account := range who.accounts {
		r, costs := account.rule, costsOf(account.rule)
		a := op.engine.LimitsOf(r.Name, account.plan, &who.client, account.key)
		standings = append(standings, Standing{
			Rule: r.Name, Label: keys.Label(r, account.key), Limit: a.Own, Shared: account.shared, Shadow: r.Shadow,
			Costs: costs, OverrideUntil: a.OverrideUntil,
		})
		op.noteBans(&standings[len(standings)-1], who, account)
		if op.untold(who, r) {
			last := &standings[len(standings)-1]
			last.Untold, last.Limit = op.advice(who.doubt), flyball.Limit{}
			if r.Ban != nil {
				ask(a.Ban.For(account.key).Times(0))
			}
			continue
		}
		if a.Own == (flyball.Limit{}) {
			continue
		}
		ask(a.Own.For(account.key).Times(costs.Most))
		if r.Ban != nil {
			ask(a.Ban.For(account.key).Times(0))
		}
		if r.PerAddress > 0 && who.address != "" {
			standings = append(standings, Standing{
				Rule: a.Address.Name(), Label: who.address, Limit: a.Address, Shadow: r.Shadow, Costs: costs,
			})
			ask(a.Address.For(who.address).Times(costs.Most))
		}
	}
	for batch := range slices.Chunk(charges, flyball.MaxCharges) {
		results := make([]flyball.Result, len(batch))
		if _, err := op.engine.Limiter().Decide(ctx, flyball.Never, batch, results); err != nil {
			return Who{}, nil, err
		}
		for i, result := range results {
			standings[owners[i]].note(batch[i], result, op.now())
		}
		owners = owners[len(batch):]
	}
	return who.Who, standings, nil
}

func (s *Standing) note(c flyball.Charge, result flyball.Result, now time.Time) {
	s.Degraded = s.Degraded || result.Degraded
	if core.DefOf(c.Limit).Kind != core.Ban {
		s.Result = result
	} else if !result.Fits && !result.Unavailable {
		s.BannedHereUntil = later(s.BannedHereUntil, now.Add(result.RetryAfter))
		s.BannedUntil = later(s.BannedUntil, s.BannedHereUntil)
	}
}

// noteBans records the operators' bans that cover an account.
func (op Operator) noteBans(s *Standing, who *resolved, a account) {
	all := overrides.View(op.engine.Store().Overrides())
	name := who.callerKey()
	if name == "" && len(a.rule.Key) == 1 && a.rule.HasKey(config.KeyClient) { // Its token or key is no longer cached.
		name = a.key
	}
	for _, where := range []struct {
		kind      overrides.Kind
		rule, key string
	}{
		{overrides.Ban, a.rule.Name, a.key},
		{overrides.Ban, overrides.AllRules, a.key},
		{overrides.Ban, overrides.AllRules, who.callerKey()},
		{overrides.ClientBan, overrides.AllRules, name},
	} {
		ban, _ := all.InForce(where.kind, where.rule, where.key, op.now)
		switch id := overrides.ID(where.kind, where.rule, where.key); {
		case ban.Until.IsZero():
		case where.rule == overrides.AllRules:
			s.BansOfAll = append(s.BansOfAll, hex.EncodeToString(id[:]))
		default:
			s.BannedHereUntil = ban.Until
		}
		s.BannedUntil = later(s.BannedUntil, ban.Until)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
