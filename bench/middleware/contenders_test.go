package middleware

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	goredis "github.com/redis/go-redis/v9"
	sethvargo "github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/httplimit"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/redisstore"
)

const period = time.Hour

type middleware = func(http.Handler) http.Handler

// A contender limits each address to limit a period, and sends its three headers.
type contender struct {
	name  string
	start func(b *testing.B, limit int) middleware
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var inMemory = append(ours(func(*testing.B) flyball.Config { return flyball.Config{MaxKeys: 2_000_000} }),
	contender{"httprate", func(_ *testing.B, limit int) middleware {
		return httprate.LimitBy(limit, period, func(r *http.Request) (string, error) {
			host, _, err := net.SplitHostPort(r.RemoteAddr)
			return httprate.CanonicalizeIP(host), err
		})
	}},
	contender{"sethvargo", func(b *testing.B, limit int) middleware {
		store := must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: period}))
		b.Cleanup(func() { _ = store.Close(context.Background()) })
		return must(sethvargo.NewMiddleware(store, sethvargo.IPKeyFunc())).Handle
	}},
	contender{"ulule", func(_ *testing.B, limit int) middleware { return ulule(ululememory.NewStore(), limit) }},
)

var onRedis = append(ours(func(b *testing.B) flyball.Config {
	store := must(redisstore.Open(redistest.Start(b).URL, redisstore.Options{Timeout: testenv.Patience, OnFailure: flyball.FailDeny}))
	b.Cleanup(func() { store.Close() })
	return flyball.Config{Store: store}
}),
	contender{"ulule", func(b *testing.B, limit int) middleware {
		client := goredis.NewClient(&goredis.Options{Addr: redistest.Start(b).Addr, PoolSize: 64, PoolTimeout: testenv.Patience})
		b.Cleanup(func() { client.Close() })
		return ulule(must(ululeredis.NewStore(client)), limit)
	}},
)

func ulule(store limiter.Store, limit int) middleware {
	return stdlib.NewMiddleware(limiter.New(store, limiter.Rate{Limit: int64(limit), Period: period})).Handler
}

func ours(config func(*testing.B) flyball.Config) (all []contender) {
	for _, algorithm := range []flyball.Algorithm{
		flyball.AlgorithmTokenBucket, flyball.AlgorithmLeakyBucket, flyball.AlgorithmFixedWindow, flyball.AlgorithmSlidingCounter, flyball.AlgorithmSlidingLog,
	} {
		all = append(all, contender{"flyball_" + string(algorithm), func(b *testing.B, limit int) middleware {
			spec := flyball.Spec{Name: "calls", Algorithm: algorithm, Limit: int64(limit), Period: period}
			if algorithm == flyball.AlgorithmLeakyBucket && limit > 1 { // so fast that the time is not spent waiting
				spec.Limit, spec.Period = 1e12, time.Second
			}
			return httplimit.By(flyball.New(config(b)), must(flyball.NewLimit(spec)), httplimit.ClientIP())
		}})
	}
	return all
}
