package redisstore

import (
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestAStockGoesBackAfterItsBillingCycleHasMoved(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	quota := prefetching(t, flyball.Spec{Name: "monthly", Limit: 10_000, Calendar: flyball.Month})
	for name, test := range map[string]struct {
		startsIn, wait time.Duration
		used           int64
	}{
		"into the window that goes on":      {startsIn: -240 * time.Hour, used: 640},
		"but not into the one that follows": {startsIn: time.Second, wait: time.Second, used: 300},
	} {
		t.Run(name, func(t *testing.T) {
			c, options := new(clock), Options{Prefix: t.Name()}
			in, other := newLink(server).joinByHand(t, options).on(c), newLink(server).joinByHand(t, options).on(c)
			moved := core.InCycle(quota, c.now().Add(test.startsIn), false).For("k")
			c.pass(time.Second / 2)
			in.stockUp(quota.For("k").Times(10))
			other.allow(moved.Times(300))
			c.pass(test.wait * 3 / 4)
			other.allow(moved.Times(300))
			in.giveBack()
			want(t, "used", other.used(moved), test.used)
		})
	}
}

func TestAnInstanceDoesNotReportItsOwnStockAsSpent(t *testing.T) {
	t.Parallel()
	server, quota := redistest.Start(t), prefetching(t, dailySpec)
	stocked := func(t *testing.T) *instance {
		in := newLink(server).joinByHand(t, Options{Prefix: t.Name()}).on(new(clock))
		in.stockUp(quota.For("k").Times(10)) // This spends 40, and leaves 140 in stock.
		return in
	}
	decide := func(in *instance, cost int64) flyball.Result {
		results := make([]flyball.Result, 1)
		_, err := in.Decide(t.Context(), 0, []flyball.Charge{quota.For("k").Times(cost)}, results)
		must(t, err)
		return results[0]
	}

	t.Run("when Redis has nothing left", func(t *testing.T) {
		result := decide(stocked(t), 9820)
		want(t, "used and left", [2]int64{result.Used, result.Remaining}, [2]int64{9860, 140})
	})
	t.Run("when only the stock is in a call's way", func(t *testing.T) {
		in := stocked(t)
		want(t, "the wait", decide(in, 9960).RetryAfter, time.Second)
		in.store.backend.runErrands(0)
		want(t, "admitted afterwards", decide(in, 9960).Fits, true)
	})
	t.Run("when a call is too large anyway", func(t *testing.T) {
		result := decide(stocked(t), 9961)
		want(t, "used", result.Used, 40)
		want(t, "the wait", result.RetryAfter, 24*time.Hour)
	})
}

func TestABanThatIsEarnedWithoutRedisEndsTheStock(t *testing.T) {
	t.Parallel()
	link := newLink(redistest.Start(t))
	in, ban := link.joinByHand(t, Options{}).on(new(clock)), flyball.Limit(core.NewBan("api", "")).For("k")
	call := []flyball.Charge{prefetching(t, bucketSpec).For("k"), ban.Times(0).As(flyball.Check)}
	in.stockUp(call...)
	link.isCut.Store(true)
	_ = in.store.backend.check()
	in.allow(ban.Times(time.Hour.Microseconds()).As(flyball.Force))
	want(t, "admitted", in.admits(1, call...), 0)
}

func TestAStockOutlastsAShutdownWithoutRedisAndGoesBackOnce(t *testing.T) {
	t.Parallel()
	server, daily := redistest.Start(t), prefetching(t, dailySpec).For("k")
	c, link, options := new(clock), newLink(server), Options{JournalDir: t.TempDir()}
	old := link.joinByHand(t, options).on(c)
	old.stockUp(daily)
	link.isCut.Store(true)
	must(t, old.store.Close())
	want(t, "lines on a loss", old.log.count("stays spent"), 0)

	between := link.joinByHand(t, options).on(c)
	between.store.backend.restoreJournals()
	must(t, between.store.Close())
	link.heal()
	successor := link.joinByHand(t, options).on(c)
	successor.store.backend.restoreJournals()
	link.plan(loseReply, ledgerText)
	successor.giveBack()
	want(t, "used", successor.used(daily), 4)
	want(t, "files", len(filesIn(t, options.JournalDir)), 0)
}
