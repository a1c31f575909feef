package admin

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/operator"
)

// A Report answers "why is this client limited?".
type Report struct {
	Client  string     `json:"client"` // It is a name, an address or a fingerprint.
	Kind    string     `json:"kind"`   // It is client, address, value or descriptor.
	Plan    string     `json:"plan,omitempty"`
	About   string     `json:"about"`
	Fleet   bool       `json:"fleet"` // The figures are the whole fleet's.
	Limited bool       `json:"limited"`
	Verdict string     `json:"verdict"`
	Rules   []Standing `json:"rules"`
	Untold  []string   `json:"untold,omitempty"` // This instance cannot tell its limit under these rules.
	Apart   []string   `json:"apart,omitempty"`  // These rules count it under keys that only its requests bring.
	Grant   *Grant     `json:"grant,omitempty"`  // Only the answer to a top-up has it.

	LimitedBy string         `json:"limited_by,omitempty"`
	Unsure    bool           `json:"unsure,omitempty"` // No known limit refuses it, and the verdict says what is unknown.
	Bans      []Intervention `json:"bans,omitempty"`   // These are the ones under all rules.

	Unknown     bool     `json:"unknown,omitempty"` // It is no known client, and nothing is counted under it.
	Suggestions []string `json:"suggestions,omitempty"`
}

// A Standing is what a client has left under one rule. Its waits are in seconds.
type Standing struct {
	Rule       string  `json:"rule"`
	Limit      string  `json:"limit"` // It is written for people.
	Unlimited  bool    `json:"unlimited,omitempty"`
	Shadow     bool    `json:"shadow,omitempty"`
	SharedBy   string  `json:"shared_by,omitempty"` // It says who else draws on the allowance.
	Currency   string  `json:"currency,omitempty"`  // If it is set, the next four are amounts.
	Capacity   float64 `json:"capacity"`            // It includes Granted.
	Granted    float64 `json:"granted,omitempty"`   // Top-ups added this for the period.
	Used       float64 `json:"used"`                // It includes debt.
	Remaining  float64 `json:"remaining"`
	ResetAfter int64   `json:"reset_after"`
	RetryAfter int64   `json:"retry_after"`
	Degraded   bool    `json:"degraded,omitempty"`

	Quota       bool `json:"quota,omitempty"`       // It takes top-ups.
	Refuses     bool `json:"refuses,omitempty"`     // It has no room for the costliest request that the rule prices.
	Unavailable bool `json:"unavailable,omitempty"` // It refuses because Redis is away, and its figures mean nothing.

	BannedHereUntil time.Time `json:"banned_here_until,omitzero"` // It leaves out the bans under all rules.

	ResetsAt      *time.Time `json:"resets_at,omitempty"`
	BannedUntil   time.Time  `json:"banned_until,omitzero"`
	OverrideUntil time.Time  `json:"override_until,omitzero"`
}

func (h *Handler) report(ctx context.Context, engine *rules.Engine, subject operator.Subject) (Report, error) {
	who, standings, err := operator.Of(engine).Lookup(ctx, subject)
	if err != nil {
		return Report{}, err
	}
	report := h.reportOf(who, withoutMisreadings(engine.File(), who, standings))
	for _, i := range operator.Of(engine).Interventions() {
		switch {
		case i.Rule != "":
		case len(standings) == 0 && i.Label == who.Label: // Such a ban holds even where no rule is keyed on the client.
			report.Limited, report.Verdict = true, bannedWords(i.Until)
			report.Bans = append(report.Bans, Intervention(i))
		case slices.ContainsFunc(standings, func(s operator.Standing) bool { return slices.Contains(s.BansOfAll, i.ID) }):
			report.Bans = append(report.Bans, Intervention(i))
		}
	}
	if subject.Rule == "" {
		report.noteApart(engine)
	}
	if who.Kind == "address" && engine.File().Clients.RefusesStrangers() {
		report.addDoubt("Its requests get 401 unless they have a valid key or token, and then count as their client's.")
	}
	addr, _ := netip.ParseAddr(strings.TrimSuffix(subject.Text, "/64"))
	switch blocked, exempt := closestMatch(engine.File().Block, addr), closestMatch(engine.File().Exempt, addr); {
	case blocked >= 0 && blocked >= exempt:
		report.Limited, report.Verdict = true, "Always refused: the policy's block list covers it."
	case exempt >= 0:
		report.Limited, report.Unsure, report.Verdict = false, false, "Never limited: the policy's exempt list covers it."
	}
	return report, nil
}

// withoutMisreadings leaves out the rules that would read a combined key as one unused value, when that key is in use.
func withoutMisreadings(file *config.File, who operator.Who, standings []operator.Standing) []operator.Standing {
	isCombined := func(s operator.Standing) bool {
		rule := file.Rule(s.Rule)
		return rule != nil && len(rule.Key) > 1
	}
	if who.Kind != "value" || !slices.ContainsFunc(standings, func(s operator.Standing) bool { return isCombined(s) && s.Used > 0 }) {
		return standings
	}
	return slices.DeleteFunc(slices.Clone(standings), func(s operator.Standing) bool {
		return !isCombined(s) && !s.Shared && !hasTrace(s)
	})
}

// closestMatch returns the length of the longest prefix that holds addr, or -1.
func closestMatch(prefixes []netip.Prefix, addr netip.Addr) int {
	bits := -1
	for _, prefix := range prefixes {
		if prefix.Contains(addr.Unmap()) {
			bits = max(bits, prefix.Bits())
		}
	}
	return bits
}

func bannedWords(until time.Time) string {
	return "Banned for another " + roughly(time.Until(until)) + "."
}

func (h *Handler) reportOf(who operator.Who, standings []operator.Standing) Report {
	report := Report{
		Client: who.Label, Kind: who.Kind, Plan: who.Plan, About: about(who), Fleet: h.Store.Stats().Shared,
		Rules: []Standing{},
	}
	var told, untold []operator.Standing
	for _, s := range standings {
		if s.Untold != "" {
			untold = append(untold, s)
			continue
		}
		told = append(told, s)
		currency := core.CurrencyOf(s.Limit)
		standing := Standing{
			Rule: s.Rule, Limit: rules.LimitText(s.Limit), Unlimited: s.Limit.Name() == "", Shadow: s.Shadow,
			Currency: currency.Code(), Remaining: currency.Float(s.Remaining),
			ResetAfter: httpx.Seconds(s.ResetAfter), Degraded: s.Degraded,
			BannedUntil: s.BannedUntil, BannedHereUntil: s.BannedHereUntil, OverrideUntil: s.OverrideUntil,
			Refuses: refuses(s), Unavailable: s.Unavailable,
		}
		if !standing.Unlimited {
			usage := rules.UsageOf(s.Limit, &s.Result, h.policy.Load().Engine.Options().Now())
			standing.Capacity, standing.Granted, standing.Used = usage.Limit, usage.Granted, usage.Used
			standing.ResetsAt, standing.Quota = usage.ResetsAt, core.DefOf(s.Limit).TakesTopUps()
		}
		if s.RetryAfter != flyball.Never {
			standing.RetryAfter = httpx.Seconds(s.RetryAfter)
		}
		if s.Shared {
			standing.SharedBy = s.Label
		}
		report.Fleet = report.Fleet && !s.Degraded
		report.Rules = append(report.Rules, standing)
	}
	report.judge(told)
	report.noteUntold(untold)
	if lately := h.Recorder.Refusals(who.Label); lately.Count > 0 {
		report.Verdict += fmt.Sprintf(" In the last minute, %s refused %d of its requests on this instance.", lately.Rule, lately.Count)
	}
	return report
}

// noteUntold makes the report say which rules it could not judge.
func (r *Report) noteUntold(untold []operator.Standing) {
	if len(untold) == 0 {
		return
	}
	var bannedUntil time.Time
	for _, s := range untold {
		r.Untold = append(r.Untold, s.Rule)
		if s.BannedUntil.After(bannedUntil) {
			bannedUntil = s.BannedUntil
		}
	}
	doubt := fmt.Sprintf("This instance cannot tell its limit under %s: %s.", strings.Join(r.Untold, ", "), untold[0].Untold)
	switch {
	case !bannedUntil.IsZero():
		r.Limited, r.Verdict = true, bannedWords(bannedUntil)+" "+doubt
	case r.Limited:
		r.Verdict += " " + doubt
	default:
		r.Unsure, r.Verdict = true, doubt
	}
	if r.Plan == "" && r.Kind != "client" {
		r.About = "Perhaps a client that this instance has not met"
	}
}

func about(who operator.Who) string {
	switch {
	case who.Kind == "client" && who.Plan == "":
		return "A client whose tokens name its plan"
	case who.Kind == "client":
		return "A client on the plan " + who.Plan
	case who.Kind == "address":
		return "An address"
	case who.Kind == descriptorKind:
		return "A descriptor of the Envoy service"
	case who.Plan != "":
		return "A key that requests carry, on the plan " + who.Plan
	}
	return "Not a known client or an address, so taken as a rule's key"
}

const (
	notLimitedWords = "Not limited now."
	noRuleWords     = "No rule is keyed on this. Check the spelling, or try the client's address."
)
