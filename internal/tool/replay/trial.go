package replay

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/tool/accesslog"
	"github.com/flyball/flyball/internal/words"
)

// A trial is one policy against one log.
type trial struct {
	log     *accesslog.Log
	policy  *config.File
	options *Options
	samples []int64 // when to measure the store

	directory *clients.Directory // nil under Options.Anonymous
	tokenTime *int64             // the instant at which tokens are verified
	anonymous bool               // every caller is

	rules   []config.Rule // those that can be replayed
	costs   []costSource  // by rule
	omitted []Omission
	named   bool // the log says who each client is

	mu sync.Mutex
	findings
}

// findings are what came of some or all parts of a log.
type findings struct {
	tallies         [][2]*tally // by rule, then by rules.Main and rules.Address
	timeline        Timeline
	held            []State        // by sample
	refusedCallers  map[string]int // only for a policy file
	refusedOverTime []int

	refused, blocked, unlimited, private      int
	proxied, unlisted, unidentified, costless int
}

func newTrial(log *accesslog.Log, policy *config.File, o *Options, samples []int64) (*trial, error) {
	t := &trial{log: log, policy: policy, options: o, samples: samples, named: !o.Anonymous && namesClients(log)}
	if err := t.openClients(); err != nil {
		return nil, err
	}
	omit := func(name, what string, setting any) {
		t.omitted = append(t.omitted, Omission{policy.Path, name, "the log lacks " + what, setting})
	}
	for _, r := range policy.Rules {
		var enforced any
		if !r.Shadow {
			enforced = r
		}
		if what := t.lack(&r); what != "" {
			omit(r.Name, what, enforced)
			continue
		}
		if r.PerAddress > 0 && !log.Has(accesslog.Address) {
			omit(r.Name+"/address", "each client's address", enforced)
			r.PerAddress = 0
		}
		t.rules, t.costs = append(t.rules, r), append(t.costs, t.costSourceOf(&r))
	}
	if what := firstLacking(log, routeNeeds(policy.Skip)); what != "" {
		omit("skip", what, policy.Skip)
	}
	if len(policy.Exempt)+len(policy.Block) > 0 && !log.Has(accesslog.Address) {
		omit("exempt and block", "each client's address", [][]netip.Prefix{policy.Exempt, policy.Block})
	}
	t.findings = t.newFindings()
	return t, t.checkRounding()
}

func (t *trial) openClients() (err error) {
	if t.anonymous = t.options.Anonymous; t.anonymous {
		return nil
	}
	t.tokenTime = &t.log.First
	t.directory, err = clients.Open(t.policy, clients.Options{Offline: true, Now: func() time.Time { return time.UnixMicro(*t.tokenTime) }})
	t.anonymous = err == nil && t.fileOnly() && t.directory.Len() == 0 && !t.named && t.log.Has(accesslog.Address)
	return err
}

func (t *trial) newFindings() findings {
	f := findings{timeline: newTimeline(t.log.First, t.log.Last), held: make([]State, len(t.samples))}
	for i := range t.rules {
		f.tallies = append(f.tallies, newTallies(&t.rules[i], t.policy, &f.timeline, t.log.Last))
	}
	f.refusedOverTime = make([]int, len(f.timeline.Requests))
	if len(t.options.Policies) > 0 {
		f.refusedCallers = map[string]int{}
	}
	return f
}

// play replays one part of the log on a limiter of its own, and adds what it finds.
func (t *trial) play(ctx context.Context, part *accesslog.Part, progress *progress) error {
	if part.Requests == 0 {
		return nil
	}
	p, err := t.newPlayer(part.Requests)
	if err == nil {
		err = p.playAll(ctx, part, progress)
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.merge(&p.found, t.options.Top)
	return nil
}

func (f *findings) merge(other *findings, top int) {
	for i, pair := range f.tallies {
		for role, t := range pair {
			if t != nil {
				t.merge(other.tallies[i][role], top)
			}
		}
	}
	addCounts(f.timeline.Requests, other.timeline.Requests)
	addCounts(f.refusedOverTime, other.refusedOverTime)
	for i, held := range other.held {
		f.held[i] = State{f.held[i].Keys + held.Keys, f.held[i].Bytes + held.Bytes}
	}
	for caller, n := range other.refusedCallers {
		f.refusedCallers[caller] += n
	}
	f.refused, f.blocked, f.unlimited = f.refused+other.refused, f.blocked+other.blocked, f.unlimited+other.unlimited
	f.proxied, f.private, f.unlisted = f.proxied+other.proxied, f.private+other.private, f.unlisted+other.unlisted
	f.unidentified, f.costless = f.unidentified+other.unidentified, f.costless+other.costless
}

func (t *trial) results() (results []Result) {
	var most *State
	for _, held := range t.held {
		if most == nil {
			most = new(State)
		}
		*most = State{max(most.Keys, held.Keys), max(most.Bytes, held.Bytes)}
	}
	for i, pair := range t.tallies {
		pair[rules.Main].Description = t.describe(i)
		for _, tally := range pair {
			if tally != nil {
				tally.State = most
				results = append(results, tally.result())
			}
		}
	}
	return results
}

// describe says what rule i does, but not where it is enforced.
func (t *trial) describe(i int) string {
	r := t.rules[i]
	r.At, r.OnFailure, r.Prefetch = "", "", false
	if t.costs[i].upFront && r.Settle == nil && !r.Cost.InBody() && t.tallies[i][rules.Main].weighted {
		replaced := " A request costs " + r.Currency().Format(r.Cost.Default) + "."
		return strings.Replace(r.Describe(), replaced, "", 1) + " This counts the costs in the log, not requests."
	}
	return r.Describe()
}

// notes says how the log was understood, and where the results are less than certain.
func (t *trial) notes() (notes []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	byName := t.named && slices.ContainsFunc(t.rules, func(r config.Rule) bool { return r.HasKey(config.KeyClient) })
	note(byName && t.log.Has(accesslog.Name), "Clients are told apart by the log's field %q.", t.log.Source(accesslog.Name))
	note(byName && !t.log.Has(accesslog.Name), "Clients are told apart by the log's field %q. It may hold secrets, so it shows as the start "+
		"of its SHA-256; if it holds names, pass --name-field %[1]q.", t.log.Source(accesslog.Key))
	note(t.anonymous && !t.options.Anonymous, "%s lists no clients, so every caller is anonymous, and limited by its address.", printable(t.policy.Clients.File))
	note(t.costNote() != "", "%s", t.costNote())
	note(t.costless > 0, "No cost is logged for %s: there the rule's own cost applies.", words.Count(t.costless, "request"))
	note(t.unlisted > 0, "The clients file lacks the sender of %s, who counts as anonymous.", words.Count(t.unlisted, "request"))
	note(t.unidentified > 0 && t.unidentified < t.log.Requests, `No address or key is logged for %s: these count as the client "unknown".`, words.Count(t.unidentified, "request"))
	note(t.proxied > 0, "The log has no %s for %s from a trusted proxy: these count as the proxy's own.", t.policy.ForwardedHeader, words.Count(t.proxied, "request"))
	note(len(t.policy.TrustedProxies) == 0 && t.private > t.log.Requests/2 && !t.named,
		"Most requests come from private addresses. If those are load balancers, name them with trusted_proxies in a policy, or with --trusted-proxies.")
	for _, pair := range t.tallies {
		own := pair[rules.Main]
		note(own.tooFine && !t.log.SubSecond, "The log's times are whole seconds, which is too coarse for rule %q: all the requests "+
			"of a second seem to come at once. Log fractions of a second for a result to rely on.", own.Rule)
	}
	return notes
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

// progress adds up the work of players that run at once.
type progress struct {
	mu          sync.Mutex
	done, total int
	tell        func(done, total int)
}

func (p *progress) add(requests int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += requests
	p.tell(p.done, p.total)
}
