package clients

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"golang.org/x/sync/singleflight"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/sparselog"
)

const (
	maxAnswerBytes = 64 << 10
	mostStale      = 24 * time.Hour // It is how long past its TTL an answer serves while the service is down.
	retryAfter     = 2 * time.Second
)

// A lookup asks the user's service about keys and names.
type lookup struct {
	settings config.Lookup
	options  Options

	known   roster
	unknown roster // It is apart, so that invented keys evict no real one.

	calls singleflight.Group
	*turns

	gaveLimits atomic.Bool // Some answer has had limits of its own.

	keys, names *endpoint // They fail apart, so that trouble with names costs no key its owner.
	log         *sparselog.Log
}

// An endpoint is the service, as it answers one kind of question.
type endpoint struct {
	breaker failsafe.Executor[[]byte]
	health
}

func newEndpoint(log *slog.Logger, fails, recovers string) *endpoint {
	breaker := circuitbreaker.NewBuilder[[]byte]().
		HandleIf(func(_ []byte, err error) bool { return err != nil && !errors.Is(err, errNotFound) }).
		WithFailureThreshold(3).WithSuccessThreshold(1).WithDelay(retryAfter).Build()
	return &endpoint{failsafe.With(breaker), health{log: log, fails: fails, recovers: recovers}}
}

func newLookup(settings config.Lookup, options Options) *lookup {
	return &lookup{
		settings: settings,
		options:  options,
		known:    newRoster(cacheBytes),
		unknown:  newRoster(missCacheBytes),
		turns:    newTurns(settings, options),
		keys: newEndpoint(options.Logger,
			"the client lookup is failing: cached keys stay valid, and others are anonymous or get 503", "the client lookup works again"),
		names: newEndpoint(options.Logger,
			"the client lookup by name is failing: cached names stay valid", "the client lookup by name works again"),
		log: sparselog.New(options.Logger),
	}
}

// A question is about a key, or else about a name.
type question struct {
	hash config.KeyHash // It is that of the key or the name.
	name string
}

func (q question) query() string {
	if q.name != "" {
		return "name=" + url.QueryEscape(q.name)
	}
	return "key_sha256=" + q.hash.String()
}

func (q question) cacheIn(r roster) cache {
	if q.name != "" {
		return r.byName
	}
	return r.byKey
}

// find returns the answer about a known client, or nil. An empty addrKey is an operator's, whose misses are not limited.
func (l *lookup) find(ctx context.Context, q question, addrKey string) (*answer, Doubt) {
	a := l.cached(q)
	if !l.isFresh(a) {
		a = l.await(ctx, q, addrKey, a)
	}
	if a.entry.Name == "" {
		return nil, a.doubt
	}
	return a, Doubt{}
}

// named is find for a name. A service that knows only keys is asked about the client's latest, if one is cached.
func (l *lookup) named(ctx context.Context, name string) (*answer, Doubt) {
	q := question{hashOf(name), name}
	if l.settings.ByName {
		return l.find(ctx, q, "")
	}
	latest := l.cached(q)
	if latest == nil {
		if l.gaveLimits.Load() {
			l.log.Warn("the lookup gives clients limits of their own, " +
				"which cannot be found for a name that has not called: set clients.lookup.by_name")
		}
		return nil, Doubt{Cause: NameUntold}
	}
	a, doubt := l.find(ctx, question{hash: latest.asked}, "")
	if doubt.Cause == Certain && (a == nil || a.entry.Name != name) {
		return nil, Doubt{Cause: NameUntold}
	}
	return a, doubt
}

// cached returns the latest answer, however old, or nil.
func (l *lookup) cached(q question) *answer {
	key := digestOf(&q.hash)
	if a := q.cacheIn(l.known).get(key); a != nil {
		return a
	}
	return q.cacheIn(l.unknown).get(key)
}

// isFresh reports whether there is no need to ask.
func (l *lookup) isFresh(a *answer) bool {
	return a != nil && l.options.Now().Before(a.freshUntil) && !a.forgottenIn(l.options.Overrides())
}

// isUsable reports whether a may stand in for an answer that cannot be had.
func (l *lookup) isUsable(a *answer) bool {
	return a != nil && l.options.Now().Before(a.usableUntil) && !a.forgottenIn(l.options.Overrides())
}

// wasNoKey reports whether a is a 404, or stands in for one.
func (l *lookup) wasNoKey(a *answer) bool {
	return a != nil && a.entry.Name == "" && (a.doubt.Cause == Certain || a.doubt.wasNoKey) && !a.forgottenIn(l.options.Overrides())
}

func (l *lookup) staleOr(stale *answer, doubt Doubt) *answer {
	if l.isUsable(stale) {
		return stale
	}
	doubt.wasNoKey = l.wasNoKey(stale)
	return &answer{doubt: doubt}
}

// await joins the one call about q, which outlives a caller that hangs up.
func (l *lookup) await(ctx context.Context, q question, addrKey string, stale *answer) *answer {
	select {
	case result := <-l.calls.DoChan(q.query(), func() (any, error) { return l.call(q, addrKey), nil }):
		return result.Val.(*answer)
	case <-ctx.Done():
		return l.staleOr(stale, passing(Busy))
	}
}

func (l *lookup) call(q question, addrKey string) *answer {
	stale := l.cached(q)
	if l.isFresh(stale) {
		return stale
	}
	var a *answer
	ask := func() (found outcome) {
		a, found = l.ask(q, stale)
		return found
	}
	var doubt Doubt
	switch {
	case stale != nil && stale.entry.Name != "":
		doubt = l.through(&l.refresh, ask)
	case addrKey == "":
		doubt = l.through(&l.operators, ask)
	default:
		doubt = l.forNewKey(addrKey, ask)
	}
	if doubt.Cause != Certain {
		return l.staleOr(stale, doubt)
	}
	return a
}

// ask calls the service, and caches what comes of it.
func (l *lookup) ask(q question, stale *answer) (*answer, outcome) {
	service := l.keys
	if q.name != "" {
		service = l.names
	}
	orders := l.options.Overrides() // An order that comes during the call must count as new.
	body, err := service.breaker.Get(func() ([]byte, error) { return l.get(q) })
	if errors.Is(err, circuitbreaker.ErrOpen) {
		return l.staleOr(stale, passing(LookupFailing)), nothing
	}
	a := &answer{asked: q.hash, freshUntil: l.options.Now().Add(l.settings.TTL)}
	a.notices[0] = noticeIn(orders, q.hash)
	if errors.Is(err, errNotFound) {
		l.stats.Unknown.Add(1)
		service.note(nil)
		l.keep(q, a)
		return a, miss
	}
	service.note(err)
	if err != nil {
		return l.postpone(q, a, stale), nothing
	}
	entry, err := q.read(body)
	if err != nil {
		l.log.Warn("the client lookup gave an answer that cannot be used", "key", q.hash.String()[:fingerprintDigits], "error", err)
		return l.postpone(q, a, stale), miss
	}
	l.stats.Known.Add(1)
	if len(entry.Limits) > 0 {
		l.gaveLimits.Store(true)
	}
	a.entry, a.size, a.usableUntil = entry, len(body), a.freshUntil.Add(mostStale)
	a.notices[1] = noticeIn(orders, hashOf(entry.Name))
	l.keep(q, a)
	if !l.settings.ByName { // Otherwise only the service's word on the name counts, which is the same for every instance.
		l.known.byName.Set(digestOfText(entry.Name), a)
	}
	return a, hit
}

func (l *lookup) get(q question) ([]byte, error) {
	address := *l.settings.URL
	if address.RawQuery != "" {
		address.RawQuery += "&"
	}
	address.RawQuery += q.query()
	l.stats.Calling.Add(1)
	start := time.Now()
	body, err := get(address.String(), string(l.settings.Token), l.settings.Timeout, maxAnswerBytes)
	took := time.Since(start)
	l.stats.CallNanos.Add(uint64(took))
	l.stats.Calling.Add(-1)
	l.options.Logger.Debug("asked the client lookup", "key", q.hash.String()[:fingerprintDigits], "took", took, "error", err)
	return body, err
}

// read refuses an answer about someone else, which a service gives if it ignores the query.
func (q question) read(body []byte) (config.ClientEntry, error) {
	entry, err := config.ParseClient(body)
	switch {
	case err != nil:
	case q.name != "" && entry.Name != q.name:
		err = errors.New("it is about another name")
	case q.name == "" && len(entry.Keys) > 0 && !slices.Contains(entry.Keys, q.hash):
		err = errors.New("it is about another key_sha256")
	}
	return entry, err
}

// postpone keeps what is known, or that nothing is, until the next try.
func (l *lookup) postpone(q question, next, stale *answer) *answer {
	l.stats.Failed.Add(1)
	next.freshUntil = l.options.Now().Add(min(retryAfter, l.settings.TTL))
	if l.isUsable(stale) {
		next.entry, next.size, next.usableUntil, next.notices = stale.entry, stale.size, stale.usableUntil, stale.notices
	} else {
		next.doubt = l.staleOr(stale, passing(LookupFailing)).doubt
	}
	l.keep(q, next)
	return next
}

// keep caches a in place of any earlier answer to q.
func (l *lookup) keep(q question, a *answer) {
	key, into, outOf := digestOf(&q.hash), l.known, l.unknown
	if a.entry.Name == "" {
		into, outOf = outOf, into
	}
	q.cacheIn(into).Set(key, a)
	q.cacheIn(outOf).Invalidate(key)
}
