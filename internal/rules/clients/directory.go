package clients

import (
	"cmp"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/sparselog"
)

// Options adjust Open. The zero value is ready to use.
type Options struct {
	Previous *Directory       // It belongs to the policy being replaced. What has not changed is kept, caches too.
	Offline  bool             // The lookup and the JWKS URL are never asked, so their clients are anonymous.
	Logger   *slog.Logger     // The default is slog.Default().
	Now      func() time.Time // The default is time.Now.

	// Overrides returns the store's, among which are the orders to forget a cached answer. It may be nil.
	Overrides func() map[core.OverrideID]core.Override

	stats *Stats
}

// A Directory knows the clients of one policy. It is safe for concurrent use, and needs no closing.
type Directory struct {
	id     uint64
	policy *config.File
	file   *file
	lookup *lookup // It is nil without a lookup, and offline.
	tokens *tokens // It is nil without tokens.
	log    *sparselog.Log
	stats  *Stats
}

var directories atomic.Uint64

// Open reads the files that a validated policy's clients come from. It contacts no URL.
func Open(policy *config.File, options Options) (*Directory, error) {
	previous := cmp.Or(options.Previous, &Directory{file: &file{}, stats: &Stats{}})
	options.Previous, options.Logger = nil, cmp.Or(options.Logger, slog.Default())
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Overrides == nil {
		options.Overrides = func() map[core.OverrideID]core.Override { return nil }
	}
	options.stats = previous.stats
	d := &Directory{id: directories.Add(1), policy: policy, log: sparselog.New(options.Logger), file: &file{}, stats: options.stats}
	var fileErr, tokensErr error
	if policy.Clients.File != "" {
		d.file, fileErr = openFile(policy, previous.file)
	}
	if settings := policy.Clients.JWT; settings != nil {
		d.tokens, tokensErr = openTokens(*settings, options, previous.tokens)
	}
	if err := errors.Join(fileErr, tokensErr); err != nil {
		return nil, err
	}
	if settings := policy.Clients.Lookup; settings != nil && !options.Offline {
		d.lookup = previous.lookup
		if d.lookup == nil || !reflect.DeepEqual(d.lookup.settings, *settings) {
			d.lookup = newLookup(*settings, options)
		}
	}
	return d, nil
}

// Len returns how many clients the file has.
func (d *Directory) Len() int { return len(d.file.records) }

// Stats returns the counts, which go on from those of the previous directory.
func (d *Directory) Stats() *Stats { return d.stats }

// LookupFailing reports whether the latest call to the lookup service failed.
func (d *Directory) LookupFailing() bool {
	return d.lookup != nil && (d.lookup.keys.failing.Load() || d.lookup.names.failing.Load())
}

// read sets client to what a means under this directory's policy, unless a is nil.
func (d *Directory) read(a *answer, client *Client) bool {
	if a == nil {
		return false
	}
	b := a.bound.Load()
	if b == nil || b.directory != d.id {
		b = &binding{d.id, d.bind(a)}
		a.bound.Store(b)
	}
	*client = b.client
	return true
}

// bind gives a token's subject what the file says of that name. A plan that the token names wins over the file's.
func (d *Directory) bind(a *answer) Client {
	client := Client{Name: a.entry.Name, attrs: a.entry.Attrs, claims: a.claims, Cycle: a.entry.CycleStart}
	limits, plan := a.entry.Limits, cmp.Or(a.entry.Plan, d.highestPlan(a.roles))
	if listed, ok := d.file.named(digestOfText(client.Name)); ok && a.claims != nil {
		client.packed, limits, plan = listed.packed, listed.Limits, cmp.Or(plan, listed.Plan)
		client.Cycle = listed.Cycle
	}
	d.readCycleClaim(&client)
	var faults []error
	client.Plan, _ = d.policy.PlanNamed(plan)
	client.Limits, faults = d.policy.OwnLimits(client.Plan, limits)
	if !slices.Contains(d.policy.Plans, client.Plan) {
		faults = append(faults, d.policy.CheckPlan(client.Plan))
	}
	if err := errors.Join(faults...); err != nil {
		d.log.Warn("a client's plan or limits do not fit the policy, so it gets the default numbers, or else those of anonymous",
			"client", client.Name, "error", err)
	}
	return client
}
