package library

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/flyball/flyball"
)

var cells = []struct{ keys, goroutines int }{{1, 1}, {1, 2}, {10_000, 1}, {10_000, 2}, {1_000_000, 2}}

func addresses(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
	return keys
}

// BenchmarkAdmit times admitted calls to known keys, drawn at random.
func BenchmarkAdmit(b *testing.B) {
	for _, cell := range cells {
		b.Run(fmt.Sprintf("keys=%d,goroutines=%d", cell.keys, cell.goroutines), func(b *testing.B) {
			keys := addresses(cell.keys)
			for _, c := range slices.Concat(ours, peers) {
				timeKnownKeys(b, c, 3_600_000_000, keys, cell.goroutines, true)
			}
		})
	}
}

// BenchmarkRefuse times a flood from one key that is spent.
func BenchmarkRefuse(b *testing.B) {
	for _, c := range slices.Concat(ours, peers) {
		timeKnownKeys(b, c, 1, addresses(1), 2, false)
	}
}

// BenchmarkThreeLimits times one call that is charged to a user, an organisation and the whole service.
func BenchmarkThreeLimits(b *testing.B) {
	three := contender{"flyball", func(_ *testing.B, limit int) allowFunc {
		user := flyball.TokenBucket("user", int64(limit), time.Second, 0)
		org := flyball.SlidingCounter("org", int64(limit), time.Minute)
		all := flyball.FixedWindow("all", int64(limit), time.Hour)
		lim := flyball.New(flyball.Config{})
		return func(key string) bool {
			d, err := lim.Allow(ctx, user.For(key), org.For(key[:7]), all.For(""))
			return err == nil && d.Allowed
		}
	}}
	timeKnownKeys(b, three, 3_600_000_000, addresses(10_000), 1, true)
}

// timeKnownKeys fills the limiter once, however often the benchmark's function is run.
func timeKnownKeys(parent *testing.B, c contender, limit int, keys []string, goroutines int, want bool) {
	var allow allowFunc
	parent.Run(c.name, func(b *testing.B) {
		if allow == nil {
			allow = c.start(parent, limit)
			for _, key := range keys {
				allow(key)
			}
			runtime.GC()
		}
		b.ReportAllocs()
		b.ResetTimer()
		var running sync.WaitGroup
		for range goroutines {
			running.Go(func() {
				draw, surprises := rand.Uint64(), 0
				for range b.N / goroutines {
					draw = draw*6364136223846793005 + 1442695040888963407
					if allow(keys[draw>>32*uint64(len(keys))>>32]) != want {
						surprises++
					}
				}
				if surprises > 1 { // one, where a window ends
					b.Errorf("%d verdicts were not %v", surprises, want)
				}
			})
		}
		running.Wait()
	})
}

// BenchmarkMillionKeys reports the time to add a key, and the heap that each holds, its text aside.
// One fill is the whole measurement: run it with -benchtime 1x.
func BenchmarkMillionKeys(b *testing.B) {
	keys := addresses(1_000_000)
	for _, c := range slices.Concat(ours, peers) {
		b.Run(c.name, func(b *testing.B) {
			before, started := liveHeap(), time.Now()
			allow := c.start(b, 10)
			for _, key := range keys {
				allow(key)
			}
			b.ReportMetric(float64(time.Since(started).Nanoseconds())/float64(len(keys)), "ns/op")
			b.ReportMetric(float64(liveHeap()-before)/float64(len(keys)), "B/key")
			runtime.KeepAlive(allow)
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
