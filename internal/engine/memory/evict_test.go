package memory

import (
	"strconv"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

const month = 30 * 24 * time.Hour

func quota(t *testing.T, name string, n int64) core.Limit {
	l, err := core.NewLimit(core.Spec{Name: name, Algorithm: core.AlgorithmFixedWindow, Limit: n, Period: month})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func known(c core.Charge) core.Charge {
	c.Terms = c.AsKnown()
	return c
}

func TestAFloodEvictsOnlyItsOwn(t *testing.T) {
	const maxKeys = 10_000
	clients := quota(t, "monthly", 100_000)
	for name, test := range map[string]struct {
		flooded core.Limit
		cost    int64
		known   bool
		clients int
	}{
		"another plan":                        {quota(t, "monthly", 100), 1, false, 100},
		"another limit with the same numbers": {quota(t, "other", 100_000), 1000, false, 100},
		"a plan that one call spends":         {quota(t, "monthly", 1), 1, false, 100},
		"the same plan":                       {clients, 1000, true, 100},
		"the same plan, spent":                {clients, 100_000, true, 100},
		"a store mostly of known clients":     {clients, 1000, true, maxKeys * 9 / 10},
		"the same, with a spent flood":        {clients, 100_000, true, maxKeys * 9 / 10},
	} {
		r := newRig(t, maxKeys)
		client := func(i int) core.Charge {
			c := clients.For("client" + strconv.Itoa(i))
			if test.known {
				c = known(c)
			}
			return c
		}
		for i := range test.clients {
			r.charge(client(i).Times(500))
		}
		const newcomers = 100
		r.chargeMany(test.flooded, "first", maxKeys, test.cost)
		for i := range newcomers {
			r.chargeMany(test.flooded, strconv.Itoa(i)+"/", 50, test.cost)
			r.charge(client(test.clients + i).Times(500))
		}
		forgotten := 0
		for i := range test.clients + newcomers {
			if result := r.charge(client(i).As(core.Check)); result.Remaining != 99_500 || result.Degraded {
				forgotten++
			}
		}
		if keys := r.Stats().Keys; forgotten > 0 || keys != maxKeys {
			t.Errorf("%s: %d clients lost their state, and %d keys are held", name, forgotten, keys)
		}
	}
}

func TestAKeyStaysKnownOnceItIs(t *testing.T) {
	r, l := newRig(t, 10), quota(t, "monthly", 1000)
	r.charge(l.For("office"))
	r.Decide(known(l.For("office")), 0, new(core.Result))
	r.charge(l.For("office"))
	r.chargeMany(l, "flood", 100, 100)
	if left := r.charge(l.For("office").As(core.Check)).Remaining; left != 997 {
		t.Errorf("%d left, want 997", left)
	}
}

func TestAKnownClientFindsRoomAmongBans(t *testing.T) {
	r, ban := newRig(t, 10), core.NewBan("ban", "")
	for i := range 10 {
		r.charge(ban.For(strconv.Itoa(i)).Times(1e9).As(core.Force))
	}
	l := quota(t, "monthly", 1000)
	if stranger, client := r.charge(l.For("stranger")), r.charge(known(l.For("client"))); !stranger.Degraded || client.Degraded {
		t.Errorf("a stranger got %+v, and a known client %+v", stranger, client)
	}
}

func TestALimitIsEnforcedInAStoreThatAnotherHasFilled(t *testing.T) {
	r, logins := newRig(t, 1000), limit(t, core.AlgorithmSlidingLog, 5, time.Hour)
	r.chargeMany(quota(t, "monthly", 1), "flood", 1000, 1)
	admitted := 0
	for range 10 {
		fit, _ := r.chargeMany(logins, "user", 50, 1)
		admitted += fit
	}
	if admitted != 50*5 {
		t.Errorf("%d logins were admitted, want 250", admitted)
	}
}

// A slot does not know its quota's calendar, so judging it must never ask for its window.
func TestAFullStoreWeighsQuotasWithoutTheirCalendars(t *testing.T) {
	for name, c := range map[string]struct {
		cycleStart time.Time
		step       time.Duration
	}{
		"a billing cycle":          {cycleStart: time.Unix(1_700_000_000, 0)},
		"a clock that is set back": {step: -time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			quota, err := core.NewLimit(core.Spec{Name: "q", Limit: 10, Calendar: core.Month, CycleStart: c.cycleStart})
			if err != nil {
				t.Fatal(err)
			}
			r := newRig(t, 2)
			r.charge(quota.For("heavy").Times(9))
			r.charge(quota.For("light"))
			r.now = r.now.Add(c.step)
			r.charge(quota.For("new"))
			r.wantStats(2, 1)
			if used := r.charge(quota.For("heavy")).Used; used != 10 {
				t.Errorf("the heavy key has used %d", used)
			}
		})
	}
}
