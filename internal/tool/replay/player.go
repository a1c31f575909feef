package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/memory"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/tool/accesslog"
)

// A player is the front door of a replay: it turns entries into requests, on the log's clock.
type player struct {
	*trial
	found findings

	now       int64
	engine    *rules.Engine
	responses responses
	counter   *counter
	sampled   int

	request rules.Request
	client  clients.Client
	values  []string // of the request
}

func (t *trial) newPlayer(requests int) (p *player, err error) {
	p = &player{trial: t, found: t.newFindings(), now: t.log.First}
	p.request = rules.Request{Door: rules.Replay, Header: http.Header{}, Client: &p.client}
	if slices.ContainsFunc(t.costs, func(s costSource) bool { return s.upFront }) {
		p.request.CostOf = p.loggedCost
	}
	if t.log.Decisions > 0 {
		p.request.KeyOf = p.loggedKeys()
	}
	p.responses = newResponses(t, &p.now)
	clock := func() time.Time { return time.UnixMicro(p.now) }
	if t.policy.Clients.JWT != nil && !t.anonymous { // then this is the only player
		t.tokenTime = &p.now
	}
	const statesPerRule = 4 // its own, the address's, the strikes and the ban
	limiter := flyball.New(flyball.Config{Now: clock, MaxKeys: statesPerRule * len(t.rules) * requests})
	replayable := *t.policy
	replayable.Rules = t.rules
	p.engine, err = rules.New(&replayable, limiter, rules.Options{Now: clock, Log: slog.New(slog.DiscardHandler)})
	return p, err
}

// resolve lets a host name stand for an address.
func resolve(addresses clientaddr.Resolver, v []string, header http.Header) (netip.Addr, string) {
	address := cmp.Or(v[accesslog.Address], "unknown")
	if addr, key := addresses.Resolve(address, header); addr.IsValid() {
		return addr, key
	}
	return netip.Addr{}, address
}

func (p *player) playAll(ctx context.Context, part *accesslog.Part, progress *progress) error {
	const step = 1 << 15
	played := 0
	p.counter = startCounter()
	defer p.counter.finish()
	for e := range part.All() {
		p.sampleBefore(e.At)
		if err := p.playOne(ctx, e); err != nil {
			return err
		}
		if played++; played%step == 0 {
			if progress.add(step); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	p.sampleBefore(math.MaxInt64)
	progress.add(played % step)
	return ctx.Err()
}

func (p *player) sampleBefore(at int64) {
	for ; p.sampled < len(p.samples) && p.samples[p.sampled] < at; p.sampled++ {
		p.now = p.samples[p.sampled]
		held := &p.found.held[p.sampled]
		held.Keys, held.Bytes = p.engine.Store().(*memory.Store).Held()
	}
}

func (p *player) playOne(ctx context.Context, e *accesslog.Entry) error {
	p.responses.advance(e.At)
	req, found := p.requestOf(ctx, e), &p.found
	ticket := p.engine.Begin(ctx, req)
	defer p.responses.expect(ticket, e)
	step := found.timeline.index(e.At)
	found.timeline.Requests[step]++
	for i := range ticket.Met {
		if met := &ticket.Met[i]; met.Role != rules.Ban {
			cost := p.responses.finalCost(ticket, i, e.Values)
			p.counter.add(found.tallies[met.Rule][met.Role], ticket, i, e.At, step, cost)
		}
	}
	switch ticket.Verdict {
	case observe.Allowed:
		return nil
	case observe.Exempt:
		found.unlimited++
		return nil
	case observe.Failed:
		return fmt.Errorf("the request at %v could not be decided: %s", instant(e.At), ticket.Refusal.Message)
	case observe.Blocked, observe.Invalid:
		found.blocked++
	}
	found.refused++
	found.refusedOverTime[step]++
	if found.refusedCallers != nil {
		found.refusedCallers[cmp.Or(p.client.Name, req.AddrKey)]++
	}
	return nil
}

// requestOf returns a request that is valid until the next call.
func (p *player) requestOf(ctx context.Context, e *accesslog.Entry) *rules.Request {
	req, v, addresses := &p.request, e.Values, p.engine.Addresses()
	req.Method, req.Host, req.Path, req.Query = v[accesslog.Method], v[accesslog.Host], v[accesslog.Path], v[accesslog.Query]
	req.Model = v[accesslog.Model]
	setHeader(req.Header, p.log.Options().Headers, v[accesslog.FirstHeader:])
	if req.Addr, req.AddrKey = resolve(addresses, v, req.Header); addresses.Trusts(req.Addr) {
		p.found.proxied++
	} else if req.Addr.IsPrivate() || req.Addr.IsLoopback() {
		p.found.private++
	}
	switch {
	case p.named && (v[accesslog.Key] != "" || v[accesslog.Name] != ""):
		p.client = p.identify(ctx, v)
	case p.anonymous:
		p.client = clients.Anonymous
	default:
		p.directory.Identify(ctx, req.Header, req.AddrKey, &p.client)
		if v[accesslog.Address] == "" && !p.client.Known() {
			p.found.unidentified++
		}
	}
	p.values = v
	if slices.ContainsFunc(p.costs, func(s costSource) bool { return s.upFront && v[s.field] == "" }) {
		p.found.costless++
	}
	return req
}

func (p *player) loggedCost(rule int) (int64, bool) {
	if !p.costs[rule].upFront {
		return 0, false
	}
	cost, stated := p.costs[rule].read(p.values)
	isFree := p.log.Decisions > 0 && p.rules[rule].MetersLLM() && p.values[accesslog.Model] == "" // It lists models, say.
	return cost, stated || isFree
}

// setHeader gives each of names its value, or none where that is empty.
func setHeader(header http.Header, names, values []string) {
	for i, name := range names {
		if header[name] = header[name][:0]; values[i] != "" {
			header[name] = append(header[name], values[i])
		}
	}
}

// identify finds the client that an entry names: in the clients file, or else on the log's word.
func (p *player) identify(ctx context.Context, v []string) clients.Client {
	key, name := v[accesslog.Key], v[accesslog.Name]
	if p.policy.Clients.File != "" {
		if client, listed := p.directory.ByKey(ctx, key); listed {
			return client
		}
		if client, listed := p.directory.ByName(cmp.Or(name, key)); listed {
			return client
		}
	}
	plan, _ := p.policy.PlanNamed(v[accesslog.Plan])
	if p.fileOnly() && v[accesslog.Plan] == "" {
		if p.found.unlisted++; v[accesslog.Address] != "" {
			return clients.Anonymous
		}
		plan = config.Anonymous
	}
	if name == "" {
		name = fingerprint(key)
	}
	return clients.New(name, plan, attrsOf(v))
}

// fingerprint stands for a key as a client's name, so it is long enough that no two in a log share one.
func fingerprint(key string) string {
	sum := sha256.Sum256([]byte(key))
	return string(hex.AppendEncode(append(make([]byte, 0, 32), "sha256:"...), sum[:8]))
}
