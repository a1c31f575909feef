package redis

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball/bench/internal/relay"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

const arrivalsPerSecond = 3000

func TestMain(m *testing.M) {
	relay.ServeIfAsked()
	m.Run()
}

// startRelay returns what clients take for the server.
func startRelay(b *testing.B, server *redistest.Server, delay time.Duration) []*redistest.Server {
	return []*redistest.Server{relay.Start(b, server, delay)}
}

// BenchmarkDistance times admitted calls to a million keys, with a relay that holds each command on its way to Redis.
func BenchmarkDistance(b *testing.B) {
	server, keys := redistest.Start(b), addresses(1_000_000)
	for _, distance := range []time.Duration{500 * time.Microsecond, 2 * time.Millisecond, 10 * time.Millisecond} {
		b.Run(fmt.Sprintf("away=%gms", distance.Seconds()*1000), func(b *testing.B) {
			relay := startRelay(b, server, distance)
			each := func(cell string, callers int, measure func(*testing.B, allowFunc)) {
				b.Run(cell, func(parent *testing.B) {
					for _, c := range contenders {
						var allow allowFunc
						parent.Run(c.name, func(b *testing.B) {
							if allow == nil {
								server.Do("FLUSHALL", "SYNC")
								allow = c.start(parent, relay, plenty)
								touch(b, allow, keys[:4*callers]) // This opens its connections.
							}
							measure(b, allow)
						})
					}
				})
			}
			each(fmt.Sprintf("arrivals=%d", arrivalsPerSecond), 64, func(b *testing.B, allow allowFunc) {
				wantVerdicts(b, measureArrivals(b, allow, keys), true)
			})
			for _, callers := range []int{8, 64, 1024} {
				each(fmt.Sprintf("callers=%d", callers), callers, func(b *testing.B, allow allowFunc) {
					wantVerdicts(b, measure(b, []*redistest.Server{server}, allow, keys, callers), true)
				})
			}
		})
	}
}

// measureArrivals starts calls at random moments, whether or not earlier ones have returned.
// It returns how many were admitted.
func measureArrivals(b *testing.B, allow allowFunc, keys []string) int64 {
	var admitted atomic.Int64
	waits := make([]time.Duration, b.N)
	var running sync.WaitGroup
	b.ResetTimer()
	due := time.Now()
	for i := range b.N {
		due = due.Add(time.Duration(rand.ExpFloat64() * float64(time.Second) / arrivalsPerSecond))
		for time.Until(due) > 0 {
			relay.SleepPrecisely(time.Until(due))
		}
		running.Go(func() {
			start := time.Now()
			allowed, err := allow(keys[rand.IntN(len(keys))])
			waits[i] = time.Since(start)
			if err != nil {
				b.Error(err)
			}
			if allowed {
				admitted.Add(1)
			}
		})
	}
	running.Wait()
	b.ReportMetric(0, "ns/op")
	reportWaits(b, waits)
	return admitted.Load()
}
