package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/route"
)

// reporting says how much an engine's events tell.
type reporting struct {
	detailed   bool // A decision log or a webhook listens.
	tallies    bool // A decision log listens, so what is unlimited counts too.
	vocabulary route.Vocabulary
}

func reportingOf(file *config.File, options *Options) reporting {
	if options.Observe == nil || file.Log == nil {
		return reporting{detailed: options.Observe != nil && file.Webhook != nil}
	}
	patterns := slices.Concat(file.Log.Routes, file.Skip)
	if file.Gateway != nil {
		for _, upstream := range file.Gateway.Upstreams {
			patterns = append(patterns, upstream.Match...)
		}
	}
	for i := range file.Rules {
		r := &file.Rules[i]
		patterns = append(append(patterns, r.Match...), r.Except...)
		for _, priced := range r.Cost.Routes {
			patterns = append(patterns, priced.Route)
		}
	}
	return reporting{detailed: true, tallies: true, vocabulary: route.NewVocabulary(patterns)}
}

// A namedCharge is one of the arguments of BeginNamed, resolved.
type namedCharge struct {
	client  clients.Client
	name    string // It is what the key calls the client, even if no source knows that name.
	address string // It is set instead if the key has an address in the client's place.
	rule    *rule
	key     string
	cost    int64
}

// NamesClient reports whether the charge's key has a client in it.
func (n *namedCharge) NamesClient() bool { return n.name != "" }

// NamesCaller reports whether the charge's key has a client in it, or a stranger in a client's place.
func (n *namedCharge) NamesCaller() bool { return n.name != "" || n.address != "" }

// namedCaller returns the first charge that names a client, or else the first that names a stranger, or else nil.
func (t *Ticket) namedCaller() (caller *namedCharge) {
	for i := range t.named {
		switch n := &t.named[i]; {
		case n.NamesClient():
			return n
		case caller == nil && n.NamesCaller():
			caller = n
		}
	}
	return caller
}

func (n *namedCharge) payer(e *Engine) observe.Payer {
	plan := e.plans[e.IndexOfPlan(n.client.Plan)]
	return observe.Payer{Client: cmp.Or(n.client.Name, n.name), Plan: plan, Attrs: n.client.AppendAttrs(nil)}
}

func (t *Ticket) emit(ending *Ending) {
	event := &t.event
	event.Verdict, event.Ending, event.Status = t.Verdict, ending.How, ending.Status
	if ending.Shed {
		event.Verdict = observe.Shed
	}
	event.Degraded, event.DecisionTime = t.Decision.Degraded, t.decisionTime
	event.Client, event.Plan, event.Address = t.Client.Name, t.engine.plans[t.PlanIndex], t.AddrKey
	event.Model, event.Upstream, event.Context = t.Model(), t.upstream, t.ctx
	event.Charges, event.Labels = event.Charges[:0], (*eventLabels)(t)
	t.reported = t.reported[:0]
	for i := range t.Met {
		met := &t.Met[i]
		if met.Role == Ban { // Its rule's own charge shows the ban.
			continue
		}
		event.Charges = append(event.Charges, observe.Charge{})
		charge := &event.Charges[len(event.Charges)-1]
		if met.Role == Unlimited {
			charge.Rule, charge.Key, charge.Unlimited = t.rule(i).Name, t.tallyOf(i).key, true
		} else {
			charge.Rule, charge.Key, charge.Verdict = t.Charges[i].Limit.Name(), t.Charges[i].Key, t.VerdictOf(i)
		}
		charge.Currency = t.rule(i).Currency()
		if t.wasPaid(i) {
			charge.Units, charge.FigureMissing = met.paid, met.figureMissing
		}
		t.reported = append(t.reported, i)
	}
	var late []observe.Event
	if t.engine.reporting.detailed {
		t.addDetails(event)
		late = t.splitOffLateCosts(event)
	}
	t.engine.options.Observe(event)
	for i := range late {
		t.engine.options.Observe(&late[i])
	}
}

func (t *Ticket) addDetails(event *observe.Event) {
	e := t.engine
	event.Time, event.Duration = t.began, e.options.Now().Sub(t.began)
	if decided := t.Decision.Time(); decided.Unix() > 0 { // The store's clock says in which period the charges fell.
		event.Time = decided
	}
	event.Attrs = t.Client.AppendAttrs(event.Attrs[:0])
	event.Method, event.Host, event.Route = t.method, "", event.Route[:0]
	if t.described && e.reporting.tallies {
		event.Host = e.reporting.vocabulary.Host(&t.target)
		event.Route = e.reporting.vocabulary.AppendRedacted(event.Route, &t.target)
	}
	caller := t.namedCaller()
	if caller != nil {
		payer := caller.payer(e)
		event.Client, event.Plan, event.Attrs, event.Address = payer.Client, payer.Plan, payer.Attrs, caller.address
	}
	for at, i := range t.reported {
		charge, met := &event.Charges[at], &t.Met[i]
		if caller != nil {
			if n := &t.named[met.Input]; n.NamesCaller() && (n.name != caller.name || n.address != caller.address) {
				charge.Payer = new(n.payer(e))
			}
		}
		if met.Role == Unlimited {
			charge.Period = periodOf(t.tallyOf(i).quota, event.Time)
			continue
		}
		limit := t.Charges[i].Limit
		charge.PerAddress, charge.Asked, charge.Period = met.Role == Address, t.Charges[i].Cost(), periodOf(limit, event.Time)
		if met.Role == Main && !t.unjudged {
			t.rule(i).addStanding(charge, limit, t.lastResult(i))
		}
	}
}

// lastResult returns what the store last said of charge i, which is about its correction if it had one.
func (t *Ticket) lastResult(i int) core.Result {
	for _, c := range slices.Backward(t.corrected) {
		if c.limit == core.Limit(t.Charges[i].Limit) && c.key == t.Charges[i].Key {
			return c.result
		}
	}
	r := &t.Results[i]
	return core.Result{Used: r.Used, Granted: r.Granted, WindowEnd: r.ResetsAt.UnixMicro(), Degraded: r.Degraded || r.Unavailable}
}

// A corrected is a key's state after a correction.
type corrected struct {
	limit  core.Limit
	key    string
	result core.Result
}

// addStanding leaves out a result that does not come from the key's own, shared state.
func (r *rule) addStanding(charge *observe.Charge, limit flyball.Limit, result core.Result) {
	if calendarOf(limit) == nil || result.Degraded || result.WindowEnd <= 0 {
		return
	}
	charge.Standing.Used, charge.Standing.Limit = result.Used, limit.Capacity()+result.Granted
	charge.Standing.ResetsAt = time.UnixMicro(result.WindowEnd)
	charge.Notify = r.notify
}

func calendarOf(limit flyball.Limit) *core.Calendar {
	if def := core.DefOf(limit); def != nil {
		return def.Calendar
	}
	return nil
}

func periodOf(limit flyball.Limit, at time.Time) observe.Period {
	calendar := calendarOf(limit)
	if calendar == nil {
		return observe.Period{}
	}
	start, end := calendar.Window(at.UnixMicro())
	zone := cmp.Or(core.DefOf(limit).Spec.Zone, time.UTC)
	return observe.Period{Start: time.UnixMicro(start).In(zone), End: time.UnixMicro(end).In(zone)}
}

// event tells of a settlement, under the time of the check that it corrects, unless a later period took its cost.
func (s *Settlement) event(e *Engine, receipt core.Receipt, result core.Result) observe.Event {
	payer := s.payer(e)
	event := observe.Event{Verdict: observe.Settled, Client: payer.Client, Plan: payer.Plan, Attrs: payer.Attrs, Labels: s}
	event.Time, event.Address = time.UnixMicro(receipt.At), s.address
	if receipt.At <= 0 {
		event.Time = e.options.Now()
	}
	charge := observe.Charge{Rule: s.rule.Name, Key: s.key, Verdict: observe.Settled, Units: s.Actual - s.Paid}
	charge.Currency, charge.Unlimited = s.rule.Currency(), s.Limit == flyball.Limit{}
	charge.Period = periodOf(cmp.Or(s.Limit, s.quota), event.Time)
	s.rule.addStanding(&charge, s.Limit, result)
	event.Charges = []observe.Charge{charge}
	s.moveLateCost(e, &event, result)
	return event
}

// eventLabels is a ticket's [observe.Labeler].
type eventLabels Ticket

func (l *eventLabels) Label(charge int) string { return (*Ticket)(l).Label(l.reported[charge]) }
