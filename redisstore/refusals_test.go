package redisstore

import (
	"context"
	"testing"
	"time"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestFloodsStayOffRedis(t *testing.T) {
	t.Parallel()
	var c clock
	in := join(t, redistest.Start(t).URL, Options{}).on(&c)
	ban, wide := flyball.Limit(core.NewBan("ban", "")).For("k"), flyball.TokenBucket("wide", 1e6, time.Second, 0)
	in.allow(ban.Times(time.Hour.Microseconds()).As(flyball.Force))
	floods := map[string][]flyball.Charge{"ban": {wide.For("k"), flyball.Concurrent("busy", 9).For(""), ban.Times(0).As(flyball.Check)}}
	for _, algorithm := range algorithms {
		limit, err := flyball.NewLimit(flyball.Spec{Name: "narrow", Algorithm: algorithm, Limit: 1, Period: time.Hour})
		must(t, err)
		floods[string(algorithm)] = []flyball.Charge{wide.For(""), limit.For("k")}
		in.allow(limit.For("k"))
	}
	for name, charges := range floods {
		c.pass(time.Minute)
		before, wait := in.batches(), in.allow(charges...).RetryAfter
		for range 999 {
			c.pass(time.Millisecond)
			wait -= time.Millisecond
			want(t, "the wait", in.allow(charges...).RetryAfter, wait)
		}
		want(t, "round trips in a second of a flood refused by a "+name, in.batches()-before, 4)
	}
}

func TestAnotherInstancesResetTakesAMoment(t *testing.T) {
	t.Parallel()
	var c clock
	url := redistest.Start(t).URL
	here, there := join(t, url, Options{}).on(&c), join(t, url, Options{}).on(&c)
	charge := flyball.FixedWindow("calls", 1, time.Hour).For("k")
	here.admits(2, charge)
	must(t, there.Reset(context.Background(), charge))
	c.pass(99 * time.Millisecond)
	want(t, "admitted at once", here.allow(charge).Allowed, false)
	c.pass(time.Millisecond)
	want(t, "admitted after 100 ms", here.admits(2, charge), 1)

	must(t, there.Reset(context.Background(), charge))
	want(t, "what Peek sees at once", here.remaining(charge), 1)

	slot := flyball.Concurrent("busy", 1).For("k")
	held := there.allow(slot)
	want(t, "admitted while the slot is held", here.allow(slot).Allowed, false)
	must(t, there.Release(context.Background(), held))
	want(t, "admitted once it is released", here.allow(slot).Allowed, true)
}

func TestAFloodLearnsOfAResetWithinAHundredthOfItsWait(t *testing.T) {
	t.Parallel()
	var c clock
	url := redistest.Start(t).URL
	here, there := join(t, url, Options{}).on(&c), join(t, url, Options{}).on(&c)
	const step = 50 * time.Millisecond
	for period, bound := range map[time.Duration]time.Duration{
		9 * time.Second: 100 * time.Millisecond, time.Minute: 600 * time.Millisecond, 24 * time.Hour: time.Second,
	} {
		charge := flyball.TokenBucket("calls", 1, period, 0).For("k")
		here.allow(charge)
		for range 3 * time.Second / step {
			c.pass(step)
			want(t, "admitted in the flood", here.allow(charge).Allowed, false)
		}
		for before := here.batches(); here.batches() == before; here.allow(charge) {
			c.pass(step)
		}
		must(t, there.Reset(context.Background(), charge))
		var late time.Duration
		for ; !here.allow(charge).Allowed; late += step {
			c.pass(step)
		}
		if late > bound || late < bound-step {
			t.Errorf("under 1 in %v, the reset came %v late, and not %v", period, late, bound)
		}
	}
}

// The wait is longer than any machine takes, so that both refusals happen. Redis's clock then
// tells when the token is due, and no wait may end before that.
func TestRememberedWaitsAreHonest(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	in := join(t, server.URL, Options{})
	charge := flyball.TokenBucket("calls", 1, time.Hour, 0).For("k")
	due := in.allow(charge).Time().Add(time.Hour)
	remembered := 0
	testenv.Eventually(t, "refusals that are judged here", func() bool {
		for range 50 {
			before, d := in.batches(), in.allow(charge)
			want(t, "admitted", d.Allowed, false)
			if early := due.Sub(time.Now().Add(d.RetryAfter)); early > 0 { // Redis shares this machine's clock.
				t.Fatalf("the wait ends %v before the token is due", early)
			}
			if in.batches() == before {
				remembered++
			}
		}
		return remembered >= 100
	})
}

func TestOldRefusalsAreForgotten(t *testing.T) {
	t.Parallel()
	in := join(t, redistest.Start(t).URL, Options{})
	tooCostly := flyball.TokenBucket("calls", 1, time.Hour, 0).For("k").Times(2)
	remembered := in.store.backend.refusals.Len
	testenv.Eventually(t, "a refusal to be remembered", func() bool { return !in.allow(tooCostly).Allowed && remembered() == 1 })
	testenv.Eventually(t, "it to be forgotten", func() bool { return remembered() == 0 })
}
