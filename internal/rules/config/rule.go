package config

import (
	"cmp"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/money"
	"github.com/flyball/flyball/internal/rules/route"
)

// A Rule limits the requests that it matches. It has either Limit or Concurrent.
type Rule struct {
	Name   string          `yaml:"name" required:"true" doc:"Names the rule in refusals, metrics and the store. Renaming it forgets what was spent."`
	At     Layer           `yaml:"at" doc:"Where the rule is enforced. Default: edge in a file with a gateway or api, else app."`
	Match  []route.Pattern `yaml:"match" doc:"Routes such as POST /login or /v1/. Default: every request."`
	Except []route.Pattern `yaml:"except" doc:"Routes to leave out."`
	When   Conditions      `yaml:"when" doc:"Further conditions, all of which must hold."`
	Key    []KeyPart       `yaml:"key" doc:"Who shares an allowance; a list combines its parts. Default: client."`

	Limit      PerPlan[Rate]     `yaml:"limit" doc:"A rate such as 100/min, a budget such as $5/month, or unlimited."`
	Burst      PerPlan[Quantity] `yaml:"burst" doc:"What a token bucket admits at once. Default: the limit."`
	Queue      PerPlan[Amount]   `yaml:"queue" doc:"How many wait in a leaky bucket. Default: what drains in 30 seconds, at most the limit."`
	Concurrent PerPlan[Slots]    `yaml:"concurrent" doc:"How many requests may be in flight, in place of a limit."`
	// Validation leaves an unset Algorithm empty.
	Algorithm flyball.Algorithm `yaml:"algorithm" doc:"Default: token_bucket, or fixed_window for a calendar quota."`
	Timezone  *time.Location    `yaml:"timezone" doc:"The zone of this rule's calendar quota. Default: the file's."`

	Cost Cost `yaml:"cost" doc:"What a request costs: a number, numbers by route, items or body:FIELD. Default: 1. Under settle: llm, the tokens of output to expect. Default: 2000."`

	// PerAddress is above 0, once validated, exactly when the rule has a RULE/address limit.
	PerAddress Multiple `yaml:"per_address" doc:"Also limits each address to this many times the limit. Default: 10 if the key is only headers, queries and cookies, else off."`

	Shadow    bool                `yaml:"shadow" doc:"Count and report, but never refuse."`
	Count     *Count              `yaml:"count" doc:"Keep the charge only for these responses: statuses such as 401 or 5xx, or header:NAME."`
	Settle    *Settle             `yaml:"settle" doc:"Where the response gives the real cost: llm, json:PATH, header:NAME, trailer:NAME or bytes. A + adds figures, and a list gives alternatives."`
	Ban       *Ban                `yaml:"ban" doc:"Bans a key that keeps being refused."`
	Refusal   *Refusal            `yaml:"refusal" doc:"The status, message and link of this rule's refusals."`
	Notify    []Share             `yaml:"notify" doc:"Shares of the quota, such as 80%, at which the webhook is told."`
	OnFailure flyball.FailureMode `yaml:"on_failure" doc:"What this rule does while Redis is away. Default: the store's."`
	Prefetch  bool                `yaml:"prefetch" doc:"With Redis, decide busy keys without a round trip, from allowance that is taken ahead of time."`

	planOrder []string // They are the file's plans.
	currency  money.Currency
}

// Conditions narrow a rule. The zero value always holds.
type Conditions struct {
	Plans   []string                `yaml:"plans" doc:"The client is on one of these plans."`
	Models  []string                `yaml:"models" doc:"The call to an LLM API names one of these models, in any letter case. A * stands for any text."`
	Headers map[HeaderName][]string `yaml:"headers" doc:"Each header has one of its values, in any letter case. A * stands for any text, so * alone means that the header is present."`
}

// A Ban shuts a key out of one rule.
type Ban struct {
	After int64         `yaml:"after" required:"true" doc:"How many refusals within the limit's period start a ban."`
	For   time.Duration `yaml:"for" required:"true" doc:"How long it lasts, such as 15m."`
}

// PerPlan is one value for all plans, or a value for each. One for all stands under DefaultPlan.
type PerPlan[T any] map[string]T

// ForAll returns value for every plan.
func ForAll[T any](value T) PerPlan[T] { return PerPlan[T]{DefaultPlan: value} }

// For returns the value of plan, else the default, else that of Anonymous: a plan that the policy
// has never heard of earns no more than a stranger.
func (p PerPlan[T]) For(plan string) (value T, ok bool) {
	if value, ok = p[plan]; ok {
		return value, true
	}
	if value, ok = p[DefaultPlan]; ok {
		return value, true
	}
	value, ok = p[Anonymous]
	return value, ok
}

// An Allowance is a client's own numbers under one rule. Nil fields keep the plan's, but an own
// Limit also drops the plan's burst and queue, which were chosen for another rate.
type Allowance struct {
	Limit      *Rate     `yaml:"limit" doc:"A rate such as 100/min, a budget such as $5/month, or unlimited."`
	Burst      *Quantity `yaml:"burst" doc:"What a token bucket admits at once."`
	Queue      *Amount   `yaml:"queue" doc:"How many wait in a leaky bucket."`
	Concurrent *Slots    `yaml:"concurrent" doc:"How many requests may be in flight."`
}

// Spec returns the rule's limit for a client on plan with own numbers, which may be the zero
// Allowance. It reports false if that client is unlimited. NewLimit accepts the Spec of every plan
// of a validated File, and of every Allowance that [Rule.NewLimit] accepts.
func (r *Rule) Spec(plan string, own Allowance) (spec flyball.Spec, limited bool) {
	spec = flyball.Spec{Name: r.Name, Algorithm: r.Algorithm, OnFailure: r.OnFailure, Prefetch: r.Prefetch}
	if r.Concurrent != nil {
		slots := cmp.Or(own.Concurrent, r.Concurrent.find(plan))
		if slots == nil || *slots == UnlimitedSlots {
			return flyball.Spec{}, false
		}
		spec.Algorithm, spec.Limit = flyball.AlgorithmConcurrent, int64(*slots)
		return spec, true
	}
	own = r.numbersOf(plan, own)
	if own.Limit == nil || own.Limit.Unlimited {
		return flyball.Spec{}, false
	}
	spec.Limit, spec.Period, spec.Calendar = own.Limit.Count, own.Limit.Period, own.Limit.Calendar
	if spec.Calendar != "" {
		spec.Zone = r.Timezone
		return spec, true
	}
	if own.Burst != nil {
		spec.Burst = own.Burst.Units
	}
	if own.Queue != nil {
		spec.Queue = cmp.Or(int64(*own.Queue), flyball.NoQueue)
	}
	return spec, true
}

// numbersOf fills in what own leaves to the plan.
func (r *Rule) numbersOf(plan string, own Allowance) Allowance {
	if own.Limit == nil {
		own.Limit = r.Limit.find(plan)
		own.Burst = cmp.Or(own.Burst, r.Burst.find(plan))
		own.Queue = cmp.Or(own.Queue, r.Queue.find(plan))
	}
	return own
}

func (p PerPlan[T]) find(plan string) *T {
	if value, ok := p.For(plan); ok {
		return &value
	}
	return nil
}

// HasKey reports whether a part of the rule's key is of that kind.
func (r *Rule) HasKey(kind KeyKind) bool {
	for _, part := range r.Key {
		if part.Kind == kind {
			return true
		}
	}
	return false
}

// BeyondForwardAuth names the settings of the rule that need the request's body or its response,
// neither of which forward auth sees. Forward auth leaves such a rule out.
func (r *Rule) BeyondForwardAuth() []string {
	var settings []string
	if r.HasKey(KeyBody) {
		settings = append(settings, "a body key")
	}
	if r.HasKey(KeyModel) || len(r.When.Models) > 0 {
		settings = append(settings, "a model")
	}
	if r.Cost.InBody() {
		settings = append(settings, "a cost from the body")
	}
	if r.Count != nil {
		settings = append(settings, "count")
	}
	if r.Settle != nil {
		settings = append(settings, "settle")
	}
	if r.Concurrent != nil {
		settings = append(settings, "concurrent")
	}
	return settings
}
