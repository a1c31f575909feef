package redis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

// prefetchers have limits as people set them. At these speeds the busiest keys use up all but the monthly
// quota, so each run reports how many calls were admitted. The peers make a round trip whatever their verdict.
var prefetchers = []contender{
	prefetcher("600_a_minute", flyball.Spec{Limit: 600, Period: time.Minute}),
	prefetcher("60k_a_minute", flyball.Spec{Limit: 60_000, Period: time.Minute}),
	prefetcher("100m_a_month", flyball.Spec{Limit: 100_000_000, Calendar: flyball.Month}),
}

func prefetcher(name string, spec flyball.Spec) contender {
	spec.Name, spec.Prefetch = "calls", true
	return contender{"flyball_prefetch_" + name, func(b *testing.B, nodes []*redistest.Server, _ int) allowFunc {
		return startOurs(b, nodes, spec)
	}}
}

// prefetchContenders are the two fastest peers, flyball without prefetch, and then with it.
func prefetchContenders() []contender {
	isLeftOut := func(c contender) bool { return c.name != "ulule" && c.name != "counter" && c.name != hourly.name }
	return append(slices.DeleteFunc(slices.Clone(contenders), isLeftOut), prefetchers...)
}

// zipfKeys returns a million draws from 20,000 keys, with s = 1.2.
func zipfKeys() []string {
	keys, draws := addresses(20_000), make([]string, 1<<20)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.2, 1, uint64(len(keys)-1))
	for i := range draws {
		draws[i] = keys[zipf.Uint64()]
	}
	return draws
}

// BenchmarkPrefetch times busy keys. Each run starts with an empty Redis, and no stocks.
func BenchmarkPrefetch(b *testing.B) {
	nodes, zipf := []*redistest.Server{redistest.Start(b)}, zipfKeys()
	each := func(name string, keys []string, callers int) {
		for _, c := range prefetchContenders() {
			b.Run(fmt.Sprintf("keys=%s,callers=%d/%s", name, callers, c.name), func(b *testing.B) {
				nodes[0].Do("FLUSHALL", "SYNC")
				admitted := measure(b, nodes, c.start(b, nodes, plenty), keys, callers)
				b.ReportMetric(100*float64(admitted)/float64(b.N), "%admitted")
			})
		}
	}
	each("1", addresses(1), 1)
	each("zipf", zipf, 1)
	each("zipf", zipf, 256)
	each("200000", addresses(200_000), 256) // Each key calls once or twice a second, which is the worst case.
}

// BenchmarkPrefetchAtADistance times the wait on Zipf keys, with Redis 2 ms away.
func BenchmarkPrefetchAtADistance(b *testing.B) {
	server, zipf := redistest.Start(b), zipfKeys()
	relay := startRelay(b, server, 2*time.Millisecond)
	for _, c := range prefetchContenders() {
		b.Run(fmt.Sprintf("arrivals=%d/%s", arrivalsPerSecond, c.name), func(b *testing.B) {
			server.Do("FLUSHALL", "SYNC")
			allow := c.start(b, relay, plenty)
			touch(b, allow, addresses(256)) // This opens its connections.
			admitted := measureArrivals(b, allow, zipf)
			b.ReportMetric(100*float64(admitted)/float64(b.N), "%admitted")
		})
	}
}
