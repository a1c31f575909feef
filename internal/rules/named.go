package rules

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
)

// ErrBadCharge is wrapped by every error of BeginNamed.
var ErrBadCharge = errors.New("invalid charge")

// A Named charge picks its rule by name, whatever that rule's layer, routes and conditions.
type Named struct {
	Rule string

	// Key is what a request would give the rule: a client's name, an address, a header's value. So it
	// shares their counts. A combined key has a | between its parts, and a global one needs none.
	Key string

	// Plan defaults to that of the client whom Key names, or to anonymous if it surely names none.
	Plan string

	Cost *int64 // It is nil for the rule's own cost.
}

// BeginNamed is Begin for charges that name their rules. A leaky bucket books a turn, and the decision has
// its Delay. With peek, nothing is charged or observed. The errors quote no key, and come with no ticket.
func (e *Engine) BeginNamed(ctx context.Context, named []Named, peek bool) (*Ticket, error) {
	t := e.newTicket()
	t.ctx = ctx
	start := t.startClock()
	for i := range named {
		if err := e.addNamed(ctx, &named[i], i, t); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadCharge, err)
		}
	}
	t.shareCycles()
	t.peek, t.estimates = peek, false // A receipt settles them, not the ticket.
	maxDelay := flyball.Never
	if peek {
		t.dropShadows()
		maxDelay = 0
		for i, c := range t.Charges {
			t.Charges[i] = c.As(flyball.Check)
		}
	}
	t.finishCharges()
	if t.Verdict == observe.Allowed && t.doubt.Passing() {
		t.refuseInDoubt()
	}
	if t.Verdict == observe.Allowed {
		var err error
		t.Decision, err = e.limiter.Decide(e.lasting(ctx), maxDelay, t.Charges, t.Results)
		if errors.Is(err, flyball.ErrInvalidCharge) {
			return nil, fmt.Errorf("%w%s", ErrBadCharge, strings.TrimPrefix(err.Error(), flyball.ErrInvalidCharge.Error()))
		}
		e.conclude(ctx, t, err)
	}
	if e.reporting.tallies && t.Verdict == observe.Allowed && !peek {
		t.tallyUnlimitedNamed()
	}
	if !start.IsZero() {
		t.decisionTime = time.Since(start)
	}
	return t, nil
}

func (e *Engine) addNamed(ctx context.Context, n *Named, input int, t *Ticket) error {
	r := e.byName[n.Rule]
	switch {
	case r == nil:
		return fmt.Errorf("there is no rule %.100q", n.Rule)
	case n.Key == "" && !r.HasKey(config.KeyGlobal):
		return fmt.Errorf("rule %q needs a key", r.Name)
	case n.Cost != nil && *n.Cost < 0:
		return fmt.Errorf("the cost under rule %q is negative", r.Name)
	}
	key, name, ok := keys.Typed(r.Rule, n.Key)
	if !ok {
		return fmt.Errorf("the key of rule %q has %d parts, %v: put a | between them", r.Name, len(r.Key), r.Key)
	}
	t.checkClientBan(name)
	if err := e.findNamed(ctx, name, n, r, t); err != nil {
		return err
	}
	if n.Plan != "" {
		var err error
		if t.Client.Plan, err = e.PlanNamed(n.Plan); err != nil {
			return err
		}
	}
	t.PlanIndex = e.IndexOfPlan(t.Client.Plan)
	cost := r.NamedCost()
	if n.Cost != nil {
		cost = *n.Cost
	}
	charge := namedCharge{client: t.Client, name: name, rule: r, key: key, cost: cost}
	if !t.Client.Known() && strings.ContainsAny(name, ".:") {
		if address, isAddress := keys.Address(name); isAddress {
			charge.name, charge.address = "", address
		}
	}
	t.named = append(t.named, charge)
	t.add(r, e.allowanceOf(r, t.PlanIndex, &t.Client), key, cost, input)
	return nil
}

// shareCycles gives each charge to a shared key the billing cycle of a member whom the same call names.
func (t *Ticket) shareCycles() {
	for input := range t.named {
		n := &t.named[input]
		if n.name != "" || !n.rule.FollowsCycles() {
			continue
		}
		for i := range t.named {
			if member := &t.named[i].client; member.Cycle != 0 && n.isSharedBy(member) {
				t.moveToCycle(input, member.Cycle)
				break
			}
		}
	}
}

// isSharedBy reports whether all that the key says of its payer is true of the client.
func (n *namedCharge) isSharedBy(client *clients.Client) bool {
	values := strings.Split(n.key, keys.Separator)
	for i, part := range n.rule.Key {
		switch part.Kind {
		case config.KeyClient, config.KeyAttr, config.KeyClaim:
			if own := keys.OfClient(client, part); own == "" || keys.Value(own) != values[i] {
				return false
			}
		}
	}
	return true
}

// moveToCycle changes the billing cycle of a named charge that has been added.
func (t *Ticket) moveToCycle(input int, cycle config.CycleStart) {
	n := &t.named[input]
	n.client.Cycle = cycle
	for i := range t.Charges {
		if t.Met[i].Input == input && t.Met[i].Role == Main {
			t.Charges[i].Limit = n.rule.inCycle(t.Charges[i].Limit, &n.client)
		}
	}
}

// PlanNamed returns the policy's spelling of a plan. Where it lists its plans, any other is a slip.
func (e *Engine) PlanNamed(name string) (string, error) {
	plan, known := e.file.PlanNamed(name)
	if !known && e.file.PlansListed() {
		return "", fmt.Errorf("there is no plan %.100q: use one of %s", name, strings.Join(e.file.Plans, ", "))
	}
	return plan, nil
}

// ClientNamed returns the client of that name, or the anonymous one.
func (e *Engine) ClientNamed(name string) clients.Client {
	if name != "" && e.options.Clients != nil {
		if client, ok := e.options.Clients.ByName(name); ok {
			return client
		}
	}
	return clients.Anonymous
}

// Vouched returns a client that the caller of the engine has recognised. If the policy knows the name
// too, that supplies the client's own numbers, and the plan and attributes where those are empty.
func (e *Engine) Vouched(name, plan string, attrs map[string]string) clients.Client {
	listed := e.ClientNamed(name)
	if plan != "" {
		plan, _ = e.file.PlanNamed(plan)
	} else if listed.Known() {
		plan = listed.Plan
	}
	if listed.Known() && attrs == nil {
		listed.Plan = plan
		return listed
	}
	client := clients.New(name, plan, attrs)
	client.Limits, client.Cycle = listed.Limits, listed.Cycle
	return client
}
