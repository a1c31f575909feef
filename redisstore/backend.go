package redisstore

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/sparselog"
	"github.com/flyball/flyball/redisstore/internal/dial"
	"github.com/flyball/flyball/redisstore/internal/fallback"
	"github.com/flyball/flyball/redisstore/internal/pipeline"
	"github.com/flyball/flyball/redisstore/internal/prefetch"
	"github.com/flyball/flyball/redisstore/internal/refusals"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// A backend is the core.Store inside a Store.
type backend struct {
	pipeline.Config
	options Options
	log     *sparselog.Log
	name    string                         // of this instance, in the heartbeat
	dial    func() (rueidis.Client, error) // nil if the client is the caller's

	checkScheme func() error // nil if there is no URL
	journalStem string

	connection atomic.Pointer[pipeline.Connection] // nil while there is none
	refusals   refusals.Cache
	fallback   *fallback.Judge
	releases   fallback.Releases
	doubts     doubts
	overrides  overrides
	leases     leases
	stocks     *prefetch.Table

	transition       sync.Mutex
	opened, degraded atomic.Bool
	outageBegan      chan struct{}
	recoveredAt      atomic.Int64 // in real ticks
	counted          atomic.Int64 // instances, by the heartbeat

	catchingUp atomic.Uint32 // It has a bit for each tag whose calls wait for the journal to be written.
	clockAhead atomic.Int64  // It is how far Redis's clock was last ahead of the real ticks.

	// These belong to the monitor.
	pageTracers   [len(wire.Tags)]wire.Tracer
	droppedBefore int64
	era           era

	backlogged, unstored atomic.Int64

	statsMu                sync.Mutex
	batchSizes, roundTrips core.Histogram

	closing    chan struct{}
	close      func() // acts only once
	background sync.WaitGroup
}

func newBackend(o Options) *backend {
	o.Prefix, o.Logger = cmp.Or(o.Prefix, "flyball:"), cmp.Or(o.Logger, slog.Default())
	s := &backend{
		options: o, name: rand.Text(), refusals: refusals.New(), leases: leases{held: map[leaseID]lease{}},
		outageBegan: make(chan struct{}, 1), closing: make(chan struct{}), log: sparselog.New(o.Logger),
		stocks: prefetch.New(),
	}
	s.Config = pipeline.Config{
		Names: wire.NewKeyspace(o.Prefix), Clock: &pipeline.Clock{Started: time.Now()},
		Timeout: cmp.Or(o.Timeout, pipeline.DefaultTimeout), Lease: leaseLength,
		OnBatch: s.noteBatch, OnLost: s.noteLost, OnOutage: s.noteOutage, OnOverflow: s.noteOverflow,
	}
	s.fallback = fallback.New(fallback.Config{
		OnFailure: core.FailureMode(cmp.Or(o.OnFailure, flyball.FailLocal)),
		MaxKeys:   o.MaxKeys, Refusals: s.refusals, Instances: s.countedInstances,
	})
	s.overrides.view.Store(new(map[core.OverrideID]core.Override))
	s.recoveredAt.Store(-silentFor.Microseconds())
	s.clockAhead.Store(s.Clock.Started.UnixMicro())
	s.close = sync.OnceFunc(s.closeInTime)
	return s
}

func (s *backend) dialWith(option rueidis.ClientOption) {
	s.dial, s.OwnsClient = dial.Func(option, s.Patience(), dial.SpareFor), true
}

// start fails only on what waiting would not put right.
func (s *backend) start() (*Store, error) {
	s.restoreJournals()
	outage := s.check()
	var mistake error
	if outage == nil {
		mistake = s.inspect(s.connection.Load())
	} else if dial.IsMisconfiguration(outage) {
		mistake = outage
	} else if s.checkScheme != nil && dial.MayBeWrongScheme(outage) {
		mistake = s.checkScheme()
	}
	if mistake != nil {
		s.close()
		return nil, fmt.Errorf("redis: %w", dial.Explain(mistake))
	}
	if outage != nil {
		s.degraded.Store(true)
		s.logOutage(outage)
	}
	s.opened.Store(true)
	s.background.Go(s.monitor)
	s.background.Go(s.keepUp)
	s.background.Go(s.restock)
	return &Store{core.SealOf(s), s}, nil
}

// inspect finds at the start what would otherwise show only under traffic, or never.
func (s *backend) inspect(c *pipeline.Connection) error {
	denied, _ := c.Eval(s.Patience(), wire.PermissionsScript, []string{s.Names[0]}).AsStrSlice()
	if len(denied) > 0 {
		return fmt.Errorf("the user may not run %s on keys that start with %q",
			strings.Join(denied, ", "), s.options.Prefix)
	}
	info, _ := c.Do(c.Client.B().Info().Section("memory").Build()).ToString()
	evicts := strings.Contains(info, "maxmemory_policy:") && !strings.Contains(info, "maxmemory_policy:noeviction")
	if evicts && !strings.Contains(info, "\nmaxmemory:0\r") {
		s.options.Logger.Warn("Redis may evict keys, which would give clients back what they have spent; " +
			"set maxmemory-policy to noeviction")
	}
	return nil
}

func (s *backend) leave() {
	s.background.Wait()
	s.writeBackAtClose()
	s.returnStocksAtClose()
	s.giveUpLeases()
	s.releases.Flush(s.send)
	if c := s.connection.Swap(nil); c != nil {
		if !c.Pipelines[0].IsDown() { // Failing this, the others stop counting us in a few seconds.
			c.Do(c.Client.B().Zrem().Key(s.Names.Shared("instances")).Member(s.name).Build())
		}
		c.Close()
	}
	s.degraded.Store(true)
}

// UseClock implements core.Store.
func (s *backend) UseClock(now func() time.Time) { s.Clock.Replaced.Store(&now) }

// Stats implements core.Store. Its Keys are those that outages have left in this process.
func (s *backend) Stats() core.Stats {
	stats := s.fallback.Stats()
	stats.Shared, stats.Degraded, stats.Instances = true, s.degraded.Load(), int(s.instances())
	stats.Backlogged, stats.Unstored = s.backlogged.Load(), s.unstored.Load()
	stats.Prefetched, stats.PrefetchedKeys = s.stocks.Served(), s.stocks.Len()
	s.statsMu.Lock()
	defer s.statsMu.Unlock()
	stats.BatchSizes, stats.RoundTrips = s.batchSizes, s.roundTrips
	return stats
}

func (s *backend) instances() int64 { return max(s.countedInstances(), 1) }

func (s *backend) countedInstances() int64 {
	return cmp.Or(int64(s.options.Instances), s.counted.Load())
}

func (s *backend) noteBatch(b *wire.Batch, answer wire.Reply, trip wire.RoundTrip) {
	s.statsMu.Lock()
	observe(&s.batchSizes, uint64(answer.Done()))
	observe(&s.roundTrips, uint64(trip.Received-trip.Sent))
	s.statsMu.Unlock()
	if s.Clock.IsReplaced() {
		trip = wire.RoundTrip{Sent: answer.Now(), Received: answer.Now()}
	}
	s.refusals.Learn(b, answer.Now(), trip)
	s.fallback.Learn(b, answer.Now()+s.Patience().Microseconds())
}

func observe(h *core.Histogram, value uint64) {
	h.Counts[min(bits.Len64(value), len(h.Counts)-1)]++
	h.Sum += value
}
