package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
	"github.com/flyball/flyball/internal/rules/overrides"
)

// ErrBadSubject is wrapped by the errors that an operator's own input causes. They quote no key.
var ErrBadSubject = errors.New("invalid request")

func badSubject(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadSubject, fmt.Sprintf(format, args...))
}

// A Subject is whom an operator asks about.
type Subject struct {
	// Text is a client's name, an address, an API key, or any value that a rule is keyed on.
	// A combined key has a | between its parts.
	Text string

	Rule string // If it is set, only this rule is meant.
	Plan string // It is for a client that the policy cannot look up, such as a token's subject.

	// Charged says that Text is the Key of one of Rule's charges, as an observer saw it.
	Charged bool

	// Public says that Text has been counted as something that is no secret, so it cannot be a revoked key.
	Public bool
}

// Who is what a Subject turned out to be.
type Who struct {
	Label string // It is safe to show and to log.
	Kind  string // It is client, address or value.
	Plan  string // It is empty if the plan is unknown.
}

// An account is a subject's key under one rule.
type account struct {
	rule   *config.Rule
	key    string
	plan   int
	shared bool // Others draw on it too, as on an organisation's or a global one.
}

// A resolved subject has an account under each rule that could limit it.
type resolved struct {
	Who
	text     string
	client   clients.Client
	doubt    clients.Doubt // It says why the text may name a client all the same.
	byAPIKey bool
	address  string
	named    *config.Rule
	accounts []account
}

// longestName is the length past which text that names no known client is taken for a secret, even
// under a policy without keys.
const longestName = 19

func (op Operator) resolve(ctx context.Context, s Subject) (*resolved, error) {
	name, ofAddress := strings.CutSuffix(s.Rule, "/address")
	who := &resolved{named: op.engine.File().Rule(name)}
	s.Charged = s.Charged && !ofAddress
	if !s.Charged {
		s.Text = strings.TrimSpace(s.Text)
	}
	switch {
	case who.named == nil && (s.Rule != "" || s.Charged):
		return nil, badSubject("there is no rule %.100q", s.Rule)
	case s.Text == "" && (who.named == nil || !who.named.HasKey(config.KeyGlobal)):
		return nil, badSubject("give a client's name, an address or a key")
	}
	if s.Plan != "" {
		var err error
		if s.Plan, err = op.engine.PlanNamed(s.Plan); err != nil {
			return nil, badSubject("%v", err)
		}
	}
	who.text = s.Text
	op.recognise(ctx, s, who)
	all := op.engine.File().Rules
	for i := range all {
		if r := &all[i]; who.named == nil || who.named == r {
			if a, ok := op.accountOf(who, r, s); ok {
				who.accounts = append(who.accounts, a)
			}
		}
	}
	if who.named != nil && len(who.accounts) == 0 {
		return nil, badSubject("rule %q is keyed on %v, which %s is not", who.named.Name, who.named.Key, who.Label)
	}
	return who, nil
}

func (op Operator) recognise(ctx context.Context, s Subject, who *resolved) {
	if address, ok := keys.Address(s.Text); ok {
		who.address, who.Who = address, Who{Label: address, Kind: "address", Plan: cmp.Or(s.Plan, config.Anonymous)}
		return
	}
	op.identify(ctx, s, who)
	hasSecret := func(r config.Rule) bool {
		return (who.named == nil || who.named.Name == r.Name) &&
			slices.ContainsFunc(r.Key, func(p config.KeyPart) bool { return keys.IsSecret(p.Kind) })
	}
	sources := &op.engine.File().Clients
	mayBeRevoked := !s.Public && (sources.File != "" || sources.Lookup != nil)
	who.Who = Who{Label: s.Text, Kind: "value", Plan: s.Plan}
	switch {
	case who.client.Known() && who.doubt.Cause != clients.Certain:
		who.Who = Who{Label: who.client.Name, Kind: "client"}
	case who.client.Known():
		who.Who = Who{Label: who.client.Name, Kind: "client", Plan: cmp.Or(s.Plan, who.client.Plan)}
	case s.Charged || s.Text == "":
		who.Label = keys.Label(who.named, s.Text)
	case mayBeRevoked || len(s.Text) > longestName || slices.ContainsFunc(op.engine.File().Rules, hasSecret):
		who.Label = keys.Fingerprint(s.Text)
	}
}

// accountOf reports false if r cannot be keyed on the subject.
func (op Operator) accountOf(who *resolved, r *config.Rule, s Subject) (a account, ok bool) {
	likelyPlan := config.Anonymous
	if r.HasKey(config.KeyClient) || r.HasKey(config.KeyAttr) || r.HasKey(config.KeyClaim) {
		likelyPlan = config.DefaultPlan
	}
	a = account{rule: r, plan: op.engine.IndexOfPlan(cmp.Or(who.Plan, likelyPlan)), shared: r.HasKey(config.KeyGlobal)}
	switch {
	case s.Charged:
		a.key, ok = s.Text, true
	case a.shared:
		ok = true
	case who.address != "" || who.client.Known():
		a.key, ok = who.keyUnder(r, s.Text)
		a.shared = who.client.Known() && !r.HasKey(config.KeyClient) && (r.HasKey(config.KeyAttr) || r.HasKey(config.KeyClaim))
	case who.named == nil && len(r.Key) == 1 && r.HasKey(config.KeyClient) && op.isCombinedKey(s.Text):
	default:
		var name string
		a.key, name, ok = keys.Typed(r, s.Text)
		if client := op.engine.ClientNamed(name); client.Known() && who.Plan == "" {
			a.plan = op.engine.IndexOfPlan(client.Plan)
		}
		ok = ok && (len(r.Key) > 1 || !r.HasKey(config.KeyIP))
	}
	forOtherPlans := who.client.Known() && who.Plan != "" && len(r.When.Plans) > 0 &&
		!slices.Contains(r.When.Plans, op.engine.Plans()[a.plan])
	return a, ok && (who.named != nil || !forOtherPlans)
}

// isCombinedKey reports whether text is some rule's combined key for an address or a known client.
// Any other text with a separator may be a name, as Auth0's subjects are.
func (op Operator) isCombinedKey(text string) bool {
	return slices.ContainsFunc(op.engine.File().Rules, func(r config.Rule) bool {
		_, name, ok := keys.Typed(&r, text)
		if !ok || len(r.Key) == 1 {
			return false
		}
		_, isAddress := keys.Address(name)
		client := op.engine.ClientNamed(name)
		return isAddress || client.Known()
	})
}

// keyUnder returns the key that an address, or a known client, would have under r.
func (who *resolved) keyUnder(r *config.Rule, text string) (string, bool) {
	parts := make([]string, len(r.Key))
	for i, part := range r.Key {
		switch {
		case part.Kind == config.KeyModel: // Only the whole key says which, as in acme|gpt-5.
		case who.address != "":
			parts[i] = who.address
		case keys.IsSecret(part.Kind) && (who.byAPIKey && part.Kind == config.KeyHeader || who.named != nil):
			parts[i] = keys.TypedPart(part.Kind, text)
		case !keys.IsSecret(part.Kind) && part.Kind != config.KeyIP:
			parts[i] = keys.Value(keys.OfClient(&who.client, part))
		}
		if parts[i] == "" {
			return "", false
		}
	}
	return strings.Join(parts, keys.Separator), true
}

// own returns the accounts that an action changes. A shared one changes only when its rule is named.
func (who *resolved) own() []account {
	return slices.DeleteFunc(slices.Clone(who.accounts), func(a account) bool { return a.shared && who.named == nil })
}

func (who *resolved) ruleName() string {
	if who.named == nil {
		return overrides.AllRules
	}
	return who.named.Name
}

// callerKey returns the key of an address or a known client, else "".
func (who *resolved) callerKey() string {
	if who.client.Known() {
		return keys.Value(who.client.Name)
	}
	return who.address
}

// banKeys returns the keys that a ban of the subject covers.
func (who *resolved) banKeys() []string {
	if key := who.callerKey(); who.named == nil && key != "" {
		return []string{key}
	}
	var banned []string
	for _, a := range who.own() {
		banned = append(banned, a.key)
	}
	slices.Sort(banned)
	return slices.Compact(banned)
}
