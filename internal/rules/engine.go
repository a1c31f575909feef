// Package rules enforces a policy: [Engine.Begin] turns a request into charges and asks the limiter, and
// [Ticket.End] corrects them. Every door comes through here, and only translates.
package rules

import (
	"fmt"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gaissmai/bart"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/cost/prices"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/observe"
	"github.com/flyball/flyball/internal/rules/clients"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/route"
	"github.com/flyball/flyball/internal/sparselog"
)

// Options are an engine's surroundings. All are optional.
type Options struct {
	// Clients recognises callers. Without it, they are anonymous unless a Request names its Client.
	Clients *clients.Directory

	// Observe is told of each ticket that ends.
	Observe observe.Listener

	// Addresses is told of the address of each request.
	Addresses *clientaddr.Watch

	// Now is the limiter's clock, if that was replaced.
	Now func() time.Time

	// Persist makes the limiter keep its state across restarts. It is called for what NeedsState
	// cannot foresee: an operator's ban or override, or a client's own limit of a day or more.
	Persist func() error

	Log *slog.Logger
}

// An Engine is one version of a policy. It never changes and all counts are in its limiter, so
// a reload only makes a new one, while requests in flight finish on the old.
type Engine struct {
	file    *config.File
	limiter *flyball.Limiter
	store   core.Store
	shared  bool
	options Options

	rules     []rule
	byName    map[string]*rule
	index     index
	skip      *route.Table
	llmRoutes *route.Table
	prices    *prices.Table
	plans     []string
	anonymous int
	listed    *bart.Table[observe.Verdict] // It holds Exempt or Blocked, and is nil if there are none.
	addresses clientaddr.Resolver
	dialects  httpx.Dialects
	exposed   string
	reporting reporting

	methodRoutes *route.Table // On these paths, a form is searched for its method.

	banHints   *banHints // It is nil unless there are bans in a shared store.
	overridden sync.Map  // It maps an overrideUse to its *allowance.
	persisting sync.Once
	log        *sparselog.Log
}

// New prepares a validated policy.
func New(file *config.File, limiter *flyball.Limiter, options Options) (*Engine, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Persist == nil {
		options.Persist = func() error { return nil }
	}
	e := &Engine{
		file: file, limiter: limiter, store: core.Unseal(limiter.Store()), options: options, log: sparselog.New(options.Log),
		rules:     make([]rule, len(file.Rules)),
		byName:    make(map[string]*rule, len(file.Rules)),
		skip:      tableOf(file.Skip),
		addresses: clientaddr.New(file.TrustedProxies, string(file.ForwardedHeader)).WatchedBy(options.Addresses),
		dialects:  dialectsOf(file.Headers),
	}
	e.shared = e.store.Stats().Shared
	e.reporting = reportingOf(file, &options)
	e.listPlans()
	e.listAddresses(file.Exempt, observe.Exempt)
	e.listAddresses(file.Block, observe.Blocked)
	e.exposed = exposedHeaders(e.dialects)
	for i := range file.Rules {
		r := &e.rules[i]
		if err := r.compile(&file.Rules[i], i, e.plans); err != nil {
			return nil, fmt.Errorf("rule %s: %w", r.Name, err)
		}
		e.byName[r.Name] = r
		if r.Ban != nil && e.banHints == nil && e.shared {
			e.banHints = &banHints{seed: maphash.MakeSeed()}
		}
	}
	e.index, e.llmRoutes = newIndex(e.rules), llmRoutes(e.rules)
	e.methodRoutes = methodRoutes(e.rules)
	var err error
	if e.prices, err = file.Prices.Open(); err != nil {
		return nil, fmt.Errorf("prices: %w", err)
	}
	return e, nil
}

func (e *Engine) listPlans() {
	e.plans = slices.Clone(e.file.Plans)
	if !slices.Contains(e.plans, config.DefaultPlan) {
		e.plans = append(e.plans, config.DefaultPlan)
	}
	e.anonymous = e.IndexOfPlan(config.Anonymous)
}

// IndexOfPlan puts every plan that the policy does not know under the default one.
func (e *Engine) IndexOfPlan(plan string) int {
	if i := slices.Index(e.plans, plan); i >= 0 {
		return i
	}
	return slices.Index(e.plans, config.DefaultPlan)
}

func (e *Engine) listAddresses(prefixes []netip.Prefix, verdict observe.Verdict) {
	for _, prefix := range prefixes {
		if e.listed == nil {
			e.listed = new(bart.Table[observe.Verdict])
		}
		e.listed.Insert(prefix, verdict)
	}
}

func dialectsOf(names []config.Dialect) (all httpx.Dialects) {
	for _, name := range names {
		dialect, _ := httpx.ParseDialect(string(name)) // The default dialect is the zero value.
		all |= dialect
	}
	return all
}

func tableOf(patterns []route.Pattern) *route.Table {
	if len(patterns) == 0 {
		return nil
	}
	return route.NewTable(patterns)
}

// Addresses returns what finds a request's client behind the policy's trusted proxies.
func (e *Engine) Addresses() clientaddr.Resolver { return e.addresses }

// ListsAddresses reports whether the policy exempts or blocks any address.
func (e *Engine) ListsAddresses() bool { return e.listed != nil }

// Dialects returns the rate limit headers that the policy asks for.
func (e *Engine) Dialects() httpx.Dialects { return e.dialects }

// Options returns the engine's surroundings, with their defaults filled in.
func (e *Engine) Options() *Options { return &e.options }

// File returns the policy.
func (e *Engine) File() *config.File { return e.file }

// Limiter returns the limiter that holds the counts.
func (e *Engine) Limiter() *flyball.Limiter { return e.limiter }

// Store returns the limiter's store.
func (e *Engine) Store() core.Store { return e.store }

// Plans returns what a Ticket's PlanIndex refers to: the policy's plans, and the default one for all others.
func (e *Engine) Plans() []string { return e.plans }

// NeedsState reports whether the rules of those layers have bans, or limits of a day or more, which
// a restart must not forget.
func (e *Engine) NeedsState(layers ...config.Layer) bool {
	for i := range e.rules {
		r := &e.rules[i]
		isDurable := r.Ban != nil || slices.ContainsFunc(r.byPlan, func(a allowance) bool { return a.durable() })
		if isDurable && slices.Contains(layers, r.At) {
			return true
		}
	}
	return false
}
