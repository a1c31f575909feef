package replay

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/accesslog"
	"github.com/flyball/flyball/internal/clientaddr"
	"github.com/flyball/flyball/internal/clients"
	"github.com/flyball/flyball/internal/config"
	"github.com/flyball/flyball/internal/memory"
	"github.com/flyball/flyball/internal/rules"
)

// A run is what came of one policy.
type run struct {
	results        []Result
	omitted        []Omission
	notes          []string
	total          Total
	timeline       Timeline
	refusedCallers map[string]int // only where two policies are compared
}

// A player takes a log through one policy.
type player struct {
	run
	callers
	now       int64
	engine    *rules.Engine
	rules     []config.Rule // those that can be replayed
	responses responses
	useCosts  bool // the log's costs replace the rules'
	cost      int64
	costless  int
}

func newPlayer(log *accesslog.Log, policy *config.File, o *Options) (*player, error) {
	p := &player{now: log.First}
	clock := func() time.Time { return time.UnixMicro(p.now) }
	directory, err := clients.Open(policy, clients.Options{Offline: true, Now: clock})
	if err != nil {
		return nil, err
	}
	p.total.Policy, p.timeline = policy.Path, newTimeline(log.First, log.Last)
	p.callers = callers{
		log: log, policy: policy, directory: directory, anonymous: o.Anonymous, named: !o.Anonymous && namesClients(log),
		addresses: clientaddr.New(policy.TrustedProxies, string(policy.ForwardedHeader)),
		request:   rules.Request{Door: rules.Replay, Header: http.Header{}},
	}
	p.chooseRules()
	replayable := *policy
	replayable.Rules = p.rules

	const statesPerRule = 4 // its own, the address's, the strikes and the ban
	limiter := flyball.New(flyball.Config{Now: clock, MaxKeys: statesPerRule * len(p.rules) * log.Requests})
	p.responses = newResponses(log, p.rules, &p.now)
	p.engine, err = rules.New(&replayable, limiter, rules.Options{Now: clock})
	return p, err
}

func (p *player) chooseRules() {
	omit := func(rule, what string) {
		p.omitted = append(p.omitted, Omission{p.policy.Path, rule, "the log lacks " + what})
	}
	p.useCosts = p.log.Has(accesslog.Cost)
	for _, r := range p.policy.Rules {
		p.useCosts = p.useCosts && r.Settle == nil
		if what := p.lack(&r); what != "" {
			omit(r.Name, what)
			continue
		}
		if r.PerAddress > 0 && !p.log.Has(accesslog.Address) {
			omit(r.Name+"/address", "each client's address")
			r.PerAddress = 0
		}
		p.rules = append(p.rules, r)
	}
	if what := firstLacking(p.log, routeNeeds(p.policy.Skip)); what != "" {
		omit("skip", what)
	}
	if len(p.policy.Exempt)+len(p.policy.Block) > 0 && !p.log.Has(accesslog.Address) {
		omit("exempt and block", "each client's address")
	}
}

func (p *player) requestOf(ctx context.Context, e *accesslog.Entry) *rules.Request {
	req := p.callers.requestOf(ctx, e)
	if req.Cost = nil; p.useCosts {
		var err error
		if p.cost, err = strconv.ParseInt(e.Values[accesslog.Cost], 10, 64); err == nil {
			req.Cost = &p.cost
		} else {
			p.costless++
		}
	}
	return req
}

// progress adds up the work of runs that go on at once.
type progress struct {
	mu          sync.Mutex
	done, total int
	tell        func(done, total int)
}

const progressStep = 1 << 16

func (p *progress) step() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += progressStep
	p.tell(p.done, p.total)
}

func replayPolicy(ctx context.Context, log *accesslog.Log, policy *config.File, o *Options, progress *progress) (*run, error) {
	p, err := newPlayer(log, policy, o)
	if err != nil {
		return nil, err
	}
	if len(o.Policies) == 2 {
		p.refusedCallers = map[string]int{}
	}
	tallies := make([][2]*tally, len(p.rules)) // by rules.Main and rules.Address
	for i := range p.rules {
		tallies[i] = newTallies(&p.rules[i], policy, &p.timeline, log.Last)
	}
	var state State
	done, nextSample := 0, 0
	for e := range log.All() {
		if err := p.play(ctx, e, tallies); err != nil {
			return nil, err
		}
		if done++; o.Compare && (done > nextSample || done == log.Requests) {
			keys, bytes := p.engine.Limiter().Store().(*memory.Store).Held()
			state = State{max(state.Keys, keys), max(state.Bytes, bytes)}
			nextSample = done + max(log.Requests/2000, int(keys)/2, done/200*int(keys/10_000)) // measuring must not outweigh replaying
		}
		if done%progressStep == 0 {
			if progress.step(); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
	}
	for _, pair := range tallies {
		for _, t := range slices.DeleteFunc(pair[:], func(t *tally) bool { return t == nil }) {
			result := t.finish(o.Top)
			if o.Compare {
				result.State = &state
			}
			p.results = append(p.results, result)
		}
	}
	p.addNotes()
	kept := p.run // and not the limiter
	return &kept, nil
}

func (p *player) play(ctx context.Context, e *accesslog.Entry, tallies [][2]*tally) error {
	outcome, err := p.responses.advance(ctx, e.At)
	if err != nil {
		return err
	}
	req := p.requestOf(ctx, e)
	p.engine.Decide(ctx, req, outcome)
	step := p.timeline.index(e.At)
	p.timeline.Requests[step]++
	for i := range outcome.Met {
		if met := &outcome.Met[i]; met.Role != rules.Ban {
			tallies[met.Rule][met.Role].add(outcome, i, e.At, step, p.responses.finalCost(outcome, i, e.Values))
		}
	}
	switch outcome.Verdict {
	case rules.Admitted:
		return p.responses.expect(ctx, e)
	case rules.Skipped, rules.Exempt:
		p.total.Unlimited++
		return nil
	case rules.Failed:
		return fmt.Errorf("the request at %v could not be decided: %s", instant(e.At), outcome.Refusal.Message)
	case rules.Blocked, rules.Invalid:
		p.total.Blocked++
	}
	if p.total.Refused++; p.refusedCallers != nil {
		p.refusedCallers[cmp.Or(req.Client.Name, req.AddrKey)]++
	}
	return nil
}

func (p *player) addNotes() {
	if slices.ContainsFunc(p.rules, func(r config.Rule) bool { return !r.HasKey(config.KeyIP) && !r.HasKey(config.KeyGlobal) }) || !p.named {
		p.run.notes = p.callers.notes()
	}
	if p.useCosts {
		p.run.notes = append(p.run.notes, "Each request costs what the log says.")
	}
	if p.costless > 0 {
		p.run.notes = append(p.run.notes, "No cost is logged for "+counted(p.costless, "request")+", which pay their rule's.")
	}
	for i := range p.rules {
		for _, plan := range p.engine.Plans() {
			if limit, limited, _ := p.rules[i].NewLimit(plan, config.Allowance{}); limited && !p.log.SubSecond && tooFine(limit) {
				p.run.notes = append(p.run.notes, fmt.Sprintf("The log's times are whole seconds, which is too coarse for rule %q at %s: "+
					"all the requests of a second seem to come at once. Log fractions of a second for a result to rely on.", p.rules[i].Name, rateOf(limit.Spec())))
			}
		}
	}
}

// tooFine reports whether being a second off matters to a limit: it is over a tenth of the time that the limit remembers.
func tooFine(limit flyball.Limit) bool {
	spec := limit.Spec()
	memory := spec.Period.Seconds()
	switch {
	case spec.Limit == 0 || spec.Algorithm == flyball.AlgorithmFixedWindow:
		return spec.Period%time.Second != 0
	case spec.Algorithm == flyball.AlgorithmTokenBucket || spec.Algorithm == flyball.AlgorithmLeakyBucket:
		memory *= float64(limit.Capacity()) / float64(spec.Limit)
	}
	return memory < 10
}
