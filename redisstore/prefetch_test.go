package redisstore

import (
	"context"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

var (
	dailySpec  = flyball.Spec{Name: "daily", Limit: 10_000, Calendar: flyball.Day}
	bucketSpec = flyball.Spec{Name: "bucket", Limit: 10_000, Period: time.Minute}
)

func limitOf(t *testing.T, spec flyball.Spec) flyball.Limit {
	t.Helper()
	limit, err := flyball.NewLimit(spec)
	must(t, err)
	return limit
}

func prefetching(t *testing.T, spec flyball.Spec) flyball.Limit {
	t.Helper()
	spec.Prefetch = true
	return limitOf(t, spec)
}

// stockUp makes four calls, after which an instance that is driven by hand has a stock for each charge.
func (in *instance) stockUp(charges ...flyball.Charge) {
	in.t.Helper()
	for range 4 {
		want(in.t, "admitted", in.allow(charges...).Allowed, true)
		in.store.backend.runErrands(0)
	}
}

// giveBack lets terms end until an instance that is driven by hand has no stock.
func (in *instance) giveBack() {
	in.t.Helper()
	testenv.Eventually(in.t, "the stocks to go back", func() bool {
		in.store.backend.Clock.Ticks()
		in.store.backend.runErrands(math.MaxInt64)
		return in.store.Stats().PrefetchedKeys == 0
	})
}

func (in *instance) tripsFor(calls func()) uint64 {
	before := in.batches()
	calls()
	return in.batches() - before
}

func (in *instance) used(charge flyball.Charge) int64 {
	in.t.Helper()
	results := make([]flyball.Result, 1)
	_, err := in.Decide(context.Background(), 0, []flyball.Charge{charge.As(flyball.Check)}, results)
	must(in.t, err)
	return results[0].Used
}

func TestPrefetchAdmitsTheLimitAndNoMore(t *testing.T) {
	eachTopology(t, func(t *testing.T, url string) {
		var c clock
		var charges []flyball.Charge
		for _, spec := range stockedSpecs {
			charges = append(charges, prefetching(t, spec.Spec).For("k"))
		}
		fleet := []*instance{join(t, url, Options{}).on(&c), join(t, url, Options{}).on(&c)}
		var admitted atomic.Int64
		for _, in := range fleet {
			testenv.Eventually(t, "stocks", func() bool {
				admitted.Add(int64(in.admits(1, charges...)))
				return in.store.Stats().Prefetched > 0
			})
		}
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() { admitted.Add(int64(fleet[i%2].admits(40, charges...))) })
		}
		callers.Wait()
		for _, in := range fleet {
			testenv.Eventually(t, "idle stocks to go back", func() bool { return in.store.Stats().PrefetchedKeys == 0 })
		}
		for _, charge := range charges {
			want(t, "used of the "+charge.Limit.Name(), fleet[0].used(charge), admitted.Load())
		}
		want(t, "admitted in all", admitted.Load()+int64(fleet[1].admits(stockedCapacity, charges...)), stockedCapacity)
	})
}

func TestPrefetch(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), context.Background()
	daily, bucket := prefetching(t, dailySpec).For("k"), prefetching(t, bucketSpec).For("k")
	run := func(name string, test func(t *testing.T, c *clock, link *link, in, other *instance)) {
		t.Run(name, func(t *testing.T) {
			c, link, options := new(clock), newLink(server), Options{Prefix: t.Name(), Instances: 2}
			test(t, c, link, link.joinByHand(t, options).on(c), newLink(server).joinByHand(t, options).on(c))
		})
	}

	run("round trips follow keys, not calls", func(t *testing.T, _ *clock, _ *link, in, other *instance) {
		trips := in.tripsFor(func() {
			for i := range int64(4000) {
				want(t, "left", in.allow(daily).Remaining, 9999-i)
				in.store.backend.runErrands(0)
			}
		})
		if trips > 15 {
			t.Errorf("4,000 calls made %d round trips", trips)
		}
		want(t, "used, as this instance sees it", in.used(daily), 4000)
		must(t, in.store.Close())
		want(t, "used after Close", other.used(daily), 4000)
		want(t, "ledgers", len(server.Keys("*keys,_not_calls*"+ledgerText)), 0)
	})

	run("nothing is taken of the second half", func(t *testing.T, _ *clock, _ *link, in, other *instance) {
		other.allow(daily.Times(4990))
		for i := range int64(40) {
			in.allow(daily)
			in.store.backend.runErrands(0)
			if used := other.used(daily); used > max(5000, 4991+i) {
				t.Fatalf("Redis has %d as used after %d", used, 4991+i)
			}
		}
		want(t, "the rest is admitted at once", other.allow(daily.Times(4970)).Allowed, true)
	})

	run("a key that calls once gets no stock", func(t *testing.T, _ *clock, _ *link, in, _ *instance) {
		for i := range 500 {
			in.allow(daily.Limit.For(strconv.Itoa(i)))
		}
		want(t, "stocks", in.store.Stats().PrefetchedKeys, 0)
	})

	run("all or nothing", func(t *testing.T, _ *clock, _ *link, in, other *instance) {
		in.stockUp(daily, bucket)
		want(t, "round trips", in.tripsFor(func() { in.admits(3, daily, bucket.As(flyball.Shadow)) }), 0)
		exact := flyball.SlidingLog("exact", 2, year).For("k")
		want(t, "admitted beside an exact limit", in.admits(9, daily, exact, bucket), 2)
		want(t, "admitted beside too large a cost", in.admits(1, daily, bucket.Times(10_000)), 0)
		want(t, "admitted beside a check", in.admits(1, daily.As(flyball.Check), bucket), 1)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_, err := in.Allow(ended, daily)
		want(t, "the error of a call whose context has ended", err, context.Canceled)
		in.giveBack()
		want(t, "used", [2]int64{other.used(daily), other.used(bucket)}, [2]int64{9, 10})
	})

	run("settling and cancelling", func(t *testing.T, c *clock, _ *link, in, other *instance) {
		c.pass(24*time.Hour - time.Second/2)
		estimate := daily.Times(10)
		in.stockUp(estimate)
		want(t, "round trips", in.tripsFor(func() {
			must(t, in.Settle(ctx, in.allow(estimate), estimate, 3))
			must(t, in.Settle(ctx, in.allow(estimate), estimate, 15))
			must(t, in.Cancel(ctx, in.allow(estimate), estimate))
		}), 0)
		want(t, "used", in.used(daily), 58)
		yesterday := in.allow(estimate)
		c.pass(time.Second / 2)
		in.stockUp(estimate)
		in.stockUp(estimate)
		must(t, in.Settle(ctx, yesterday, estimate, 0))
		in.giveBack()
		want(t, "used on the next day", other.used(daily), 80)
	})

	run("a debt ends the stock", func(t *testing.T, _ *clock, _ *link, in, other *instance) {
		in.stockUp(daily)
		other.stockUp(daily)
		must(t, in.Settle(ctx, in.allow(daily), daily, 20_000))
		want(t, "admitted here", in.admits(1, daily), 0)
		other.store.backend.runErrands(math.MaxInt64)
		want(t, "admitted elsewhere, a term later", other.admits(1, daily), 0)
	})

	run("a ban", func(t *testing.T, c *clock, _ *link, in, other *instance) {
		ban := flyball.Limit(core.NewBan("api", "")).For("k")
		call := []flyball.Charge{bucket, ban.Times(0).As(flyball.Check)}
		in.stockUp(call...)
		other.stockUp(call...)
		want(t, "round trips", in.tripsFor(func() { in.admits(3, call...) }), 0)
		in.allow(ban.Times(time.Hour.Microseconds()).As(flyball.Force))
		want(t, "admitted here", in.admits(1, call...), 0)
		c.pass(time.Second)
		other.store.backend.Clock.Ticks()
		other.store.backend.runErrands(math.MaxInt64)
		want(t, "admitted elsewhere, a second later", other.admits(1, call...), 0)
	})

	run("a reset keeps top-ups, and only others' stocks", func(t *testing.T, _ *clock, _ *link, in, other *instance) {
		_, err := core.TopUp(ctx, in.store.backend, core.Limit(daily.Limit), "k", 500, "order")
		must(t, err)
		in.stockUp(daily, bucket)
		want(t, "left with the top-up", in.allow(daily).Remaining, 10_495)
		must(t, in.Reset(ctx, daily, bucket))
		want(t, "left", [2]int64{other.remaining(daily), other.remaining(bucket)}, [2]int64{10_500, 10_000})
		other.allow(daily.Times(100), bucket.Times(100))
		in.giveBack()
		want(t, "used", [2]int64{other.used(daily), other.used(bucket)}, [2]int64{100, 100})
	})

	run("new numbers", func(t *testing.T, c *clock, _ *link, in, other *instance) {
		in.stockUp(bucket)
		lower := prefetching(t, flyball.Spec{Name: "bucket", Limit: 1, Period: time.Minute}).For("k")
		want(t, "admitted under the lower limit", in.admits(5, lower), 0)
		in.giveBack()
		c.pass(time.Minute)
		want(t, "used, after a minute at the lower rate", other.used(lower), 3)
	})

	run("a stock goes back once after an outage", func(t *testing.T, c *clock, link *link, in, other *instance) {
		other.allow(daily.Times(4000))
		in.stockUp(daily)
		link.isCut.Store(true)
		_ = in.store.backend.check()
		want(t, "a call from the stock is degraded", in.allow(daily).Degraded, false)
		c.pass(time.Hour)
		share := in.admits(4000, daily)
		if share < 2980 || share > 3000 {
			t.Errorf("admitted %d without Redis, want about half of the 6,000 that were left", share)
		}
		other.stockUp(daily)
		other.giveBack()
		link.heal()
		in.catchUpByHand()
		link.plan(loseReply, ledgerText)
		link.plan(loseCommand, ledgerText)
		link.plan(loseReply, ledgerText)
		in.giveBack()
		want(t, "faults left", link.planned(), 0)
		want(t, "used", other.used(daily), int64(4009+share))
	})
}

func TestPrefetchKeepsFairBooksUnderConcurrency(t *testing.T) {
	t.Parallel()
	url, ctx := redistest.Start(t).URL, context.Background()
	counter := flyball.Spec{Name: "counter", Algorithm: flyball.AlgorithmSlidingCounter, Limit: 1e7, Period: year}
	estimate := prefetching(t, counter).For("k").Times(5)
	brief := prefetching(t, flyball.Spec{Name: "brief", Algorithm: flyball.AlgorithmFixedWindow, Limit: 1000, Period: 30 * time.Millisecond})
	fleet := []*instance{join(t, url, Options{}), join(t, url, Options{})}
	var paid atomic.Int64
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			in := fleet[caller%2]
			for i := range int64(1000) {
				if d := in.allow(estimate, brief.For("k").Times(1+i%8)); d.Allowed {
					must(t, in.Settle(ctx, d, estimate, i%9))
					paid.Add(i % 9)
				}
			}
		})
	}
	callers.Wait()
	for _, in := range fleet {
		must(t, in.store.Close())
	}
	want(t, "used", join(t, url, Options{}).used(estimate), paid.Load())
}

func TestAStockIsNotGivenToARedisThatLostIt(t *testing.T) {
	t.Parallel()
	server, daily := redistest.Start(t), prefetching(t, dailySpec).For("k")
	in := newLink(server).joinByHand(t, Options{}).on(new(clock))
	in.stockUp(daily)
	server.Do("FLUSHALL")
	in.allow(daily.Times(1000))
	in.giveBack()
	want(t, "used", in.used(daily), 1000)
}

func TestStocksGoBackAtMaxmemory(t *testing.T) {
	t.Parallel()
	server, daily := redistest.Start(t), prefetching(t, dailySpec).For("k")
	in := newLink(server).joinByHand(t, Options{}).on(new(clock))
	in.stockUp(daily)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	in.giveBack()
	want(t, "used", in.used(daily), 4)
}

func TestPrefetchTakesAGlobalLimitOffItsNode(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	for _, node := range cluster.Nodes {
		node.AddUser("limits", "s3cret", strings.Fields(aclRules)...)
	}
	url, c := strings.Replace(cluster.URL, "//", "//limits:s3cret@", 1), new(clock)
	in := join(t, url, Options{}).on(c)
	global := prefetching(t, flyball.Spec{Name: "all", Limit: 1e6, Calendar: flyball.Day}).For(core.GlobalKey)
	perNode := uint8(len(wire.Tags) / len(cluster.Nodes))
	own := flyball.SlidingCounter("own", 1500, year).For(keyUnder((wire.TagOf(core.GlobalKey) + perNode) % uint8(len(wire.Tags))))
	node := cluster.Nodes[wire.TagOf(core.GlobalKey)/perNode]

	before, started := node.Info("cmdstat_evalsha"), time.Now()
	want(t, "admitted", in.admits(2000, global, own), 1500)
	if calls, most := node.Info("cmdstat_evalsha")-before, 300+20*time.Since(started).Seconds(); calls > most {
		t.Errorf("the global key's node got %v calls", calls)
	}
	must(t, in.store.Close())
	want(t, "used of the global limit", join(t, url, Options{}).on(c).used(global), 1500)
}
