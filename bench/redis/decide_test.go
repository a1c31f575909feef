// Package redis times decisions on a real Redis, beside redis_rate, ulule/limiter and a bare counter.
// Choose cells by name, as in -bench 'Admit/keys=10000,callers=256'.
package redis

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv/redistest"
)

const (
	plenty = 1_000_000_000

	// At least one call in this many is timed, since reading the clock costs a fair part of a refusal.
	latencySample = 16
)

var errDegraded = errors.New("the decision was degraded")

type cell struct{ keys, callers int }

// BenchmarkAdmit times admitted calls, to keys drawn at random.
func BenchmarkAdmit(b *testing.B) {
	run(b, []*redistest.Server{redistest.Start(b)}, plenty, cell{10_000, 1}, cell{10_000, 64}, cell{10_000, 256}, cell{1_000_000, 256}, cell{1, 256})
}

// BenchmarkFlood times calls to keys that are spent.
func BenchmarkFlood(b *testing.B) {
	run(b, []*redistest.Server{redistest.Start(b)}, 1, cell{1, 256}, cell{10_000, 256})
}

// BenchmarkCluster is BenchmarkAdmit on three nodes.
func BenchmarkCluster(b *testing.B) {
	run(b, redistest.StartCluster(b).Nodes, plenty, cell{10_000, 1}, cell{10_000, 256})
}

// BenchmarkBytesPerKey reports the memory that Redis takes for a key that has called once.
func BenchmarkBytesPerKey(b *testing.B) {
	server, keys := redistest.Start(b), addresses(10_000)
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			allow, bytes := c.start(b, []*redistest.Server{server}, 100), 0.0
			for b.Loop() {
				touch(b, allow, keys)
				bytes = server.Info("used_memory")
				server.Do("FLUSHALL", "SYNC")
				bytes -= server.Info("used_memory")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(bytes/float64(len(keys)), "B/key")
		})
	}
}

func run(b *testing.B, nodes []*redistest.Server, capacity int, cells ...cell) {
	for _, cell := range cells {
		b.Run(fmt.Sprintf("keys=%d,callers=%d", cell.keys, cell.callers), func(parent *testing.B) {
			keys := addresses(cell.keys)
			for _, c := range contenders {
				filled := false
				parent.Run(c.name, func(b *testing.B) {
					allow := c.start(b, nodes, capacity)
					if !filled { // a million keys are left to arrive as new ones
						for _, node := range nodes {
							node.Do("FLUSHALL", "SYNC")
						}
						touch(b, allow, keys[:min(len(keys), 10_000)])
						filled = true
					}
					wantVerdicts(b, measure(b, nodes, allow, keys, cell.callers), capacity == plenty)
				})
			}
		})
	}
}

// wantVerdicts fails a run unless all its calls were admitted, or all refused.
func wantVerdicts(b *testing.B, admitted int64, all bool) {
	if all && admitted != int64(b.N) || !all && admitted != 0 {
		b.Errorf("%d of %d calls were admitted", admitted, b.N)
	}
}

// measure returns how many calls were admitted.
func measure(b *testing.B, nodes []*redistest.Server, allow allowFunc, keys []string, callers int) int64 {
	redisCPU := func() (spent time.Duration) {
		for _, node := range nodes {
			spent += node.CPU()
		}
		return spent
	}
	latencies := make([][]time.Duration, callers)
	share := int64(min(latencySample, 1+b.N/callers/64)) // Callers that make few calls must still end together.
	var taken, admitted atomic.Int64
	var running sync.WaitGroup
	before, ownBefore := redisCPU(), ownCPU()
	b.ReportAllocs()
	b.ResetTimer()
	for caller := range callers {
		running.Go(func() {
			var own int64
			defer func() { admitted.Add(own) }()
			for left := int64(b.N) - taken.Add(share); left > -share; left = int64(b.N) - taken.Add(share) {
				start := time.Now()
				for i := range min(left+share, share) {
					allowed, err := allow(keys[rand.IntN(len(keys))])
					if err != nil {
						b.Error(err)
						return
					}
					if allowed {
						own++
					}
					if i == 0 {
						latencies[caller] = append(latencies[caller], time.Since(start))
					}
				}
			}
		})
	}
	running.Wait()
	b.StopTimer()

	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
	b.ReportMetric(float64((redisCPU()-before).Nanoseconds())/1000/float64(b.N), "redis-µs/op")
	b.ReportMetric(float64((ownCPU()-ownBefore).Nanoseconds())/1000/float64(b.N), "client-µs/op")
	reportWaits(b, slices.Concat(latencies...))
	return admitted.Load()
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func reportWaits(b *testing.B, waits []time.Duration) {
	if len(waits) == 0 {
		return
	}
	slices.Sort(waits)
	b.ReportMetric(float64(waits[len(waits)/2].Nanoseconds())/1000, "p50-µs")
	b.ReportMetric(float64(waits[len(waits)*99/100].Nanoseconds())/1000, "p99-µs")
}

// touch makes one call for each key.
func touch(b *testing.B, allow allowFunc, keys []string) {
	var running sync.WaitGroup
	for some := range slices.Chunk(keys, len(keys)/64+1) {
		running.Go(func() {
			for _, key := range some {
				if allowed, err := allow(key); err != nil || !allowed {
					b.Errorf("a first call got %v, %v", allowed, err)
					return
				}
			}
		})
	}
	running.Wait()
}

func addresses(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
	return keys
}
