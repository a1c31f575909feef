// Package library times decisions in memory, beside the peers.
package library

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/flyball/flyball"
)

// An allowFunc charges 1 to key.
type allowFunc func(key string) bool

// A contender makes a limiter that admits limit a period.
type contender struct {
	name  string
	start func(b *testing.B, limit int) allowFunc
}

const period = time.Hour

var ctx = context.Background()

var ours = []contender{
	flyballWith(flyball.AlgorithmTokenBucket),
	flyballWith(flyball.AlgorithmLeakyBucket),
	flyballWith(flyball.AlgorithmFixedWindow),
	flyballWith(flyball.AlgorithmSlidingCounter),
	flyballWith(flyball.AlgorithmSlidingLog),
}

var peers = []contender{
	{"sethvargo", sethvargo},
	{"x-time-rate", timeRate},
	{"throttled", throttledGCRA},
	{"httprate", httprateCounter},
	{"ulule", ulule},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func flyballWith(algorithm flyball.Algorithm) contender {
	return contender{string(algorithm), func(_ *testing.B, limit int) allowFunc {
		calls := must(flyball.NewLimit(flyball.Spec{Name: "calls", Algorithm: algorithm, Limit: int64(limit), Period: period}))
		lim := flyball.New(flyball.Config{})
		return func(key string) bool {
			d, err := lim.Reserve(ctx, calls.For(key))
			return err == nil && d.Allowed
		}
	}}
}

func sethvargo(b *testing.B, limit int) allowFunc {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: period}))
	b.Cleanup(func() { _ = store.Close(ctx) })
	return func(key string) bool {
		_, _, _, ok, err := store.Take(ctx, key)
		return err == nil && ok
	}
}

func timeRate(_ *testing.B, limit int) allowFunc {
	var limiters sync.Map
	return func(key string) bool {
		l, known := limiters.Load(key)
		if !known {
			l, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(float64(limit)/period.Seconds()), limit))
		}
		return l.(*rate.Limiter).Allow()
	}
}

func throttledGCRA(_ *testing.B, limit int) allowFunc {
	gcra := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), throttled.RateQuota{MaxRate: throttled.PerHour(limit), MaxBurst: limit - 1}))
	gcra.SetMaxCASAttemptsLimit(1 << 20) // or it fails under contention
	return func(key string) bool {
		limited, _, err := gcra.RateLimitCtx(ctx, key, 1)
		return err == nil && !limited
	}
}

// httprateCounter drives httprate's counter as its middleware does, under one lock.
func httprateCounter(_ *testing.B, limit int) allowFunc {
	var mu sync.Mutex
	counter := httprate.NewLocalLimitCounter(period)
	return func(key string) bool {
		now := time.Now().UTC()
		window := now.Truncate(period)
		mu.Lock()
		defer mu.Unlock()
		current, previous, err := counter.Get(key, window, window.Add(-period))
		spent := float64(previous)*float64(period-now.Sub(window))/float64(period) + float64(current)
		return err == nil && spent+1 <= float64(limit) && counter.IncrementBy(key, window, 1) == nil
	}
}

func ulule(_ *testing.B, limit int) allowFunc {
	lim := limiter.New(ululememory.NewStore(), limiter.Rate{Period: period, Limit: int64(limit)})
	return func(key string) bool {
		result, err := lim.Get(ctx, key)
		return err == nil && !result.Reached
	}
}
