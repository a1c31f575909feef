package shed

import (
	"flag"
	"net/http"
	"strconv"
	"testing"
	"time"
)

var seed = flag.Uint64("seed", 1, "of the simulated traffic")

const ms, second = time.Millisecond, time.Second

func clients(prefix string, n, rank int) (all []Client) {
	for i := range n {
		all = append(all, Client{prefix + strconv.Itoa(i), rank})
	}
	return all
}

func pool10() *upstream    { return pooled(10) }
func unbounded() *upstream { return new(upstream) }

func tenants(until time.Duration) *stream {
	return &stream{rate: 400, until: until, clients: clients("tenant", 20, 1), work: 10 * ms}
}

func wantSuccess(t *testing.T, who string, s *stream, least, most float64) {
	t.Helper()
	if got := s.success(); got < least || got > most {
		t.Errorf("%s: %.4f succeeded, want %v to %v", who, got, least, most)
	}
}

func wantThroughput(t *testing.T, least float64, during time.Duration, streams ...*stream) {
	t.Helper()
	served := 0
	for _, s := range streams {
		served += len(s.latencies)
	}
	if got := float64(served) / during.Seconds(); got < least {
		t.Errorf("%.0f served a second, want at least %v", got, least)
	}
}

func TestLimitDoesNotDriftInALongFlood(t *testing.T) {
	healthy := tenants(60 * second)
	flood := &stream{rate: 1000, from: second, until: healthy.until, clients: []Client{{}}, work: 10 * ms, spread: 0.5}
	simulate(t, pool10, nil, healthy, flood)
	wantThroughput(t, 970, healthy.until, healthy, flood)
	if got := healthy.percentile(95); got > 60*ms {
		t.Errorf("tenants took %v", got)
	}
}

func TestLowestPlanIsShedFirst(t *testing.T) {
	for name, from := range map[string]time.Duration{"after calm": 2 * second, "from the start": 0} {
		t.Run(name, func(t *testing.T) {
			healthy := tenants(from + 10*second)
			flood := &stream{rate: 4000, from: from, until: healthy.until, clients: clients("address", 5000, 0), work: 10 * ms}
			stats := simulate(t, pool10, nil, healthy, flood)
			wantSuccess(t, "tenants", healthy, 0.99, 1)
			if got := healthy.percentile(99); got > 300*ms {
				t.Errorf("the onset delayed tenants by %v", got)
			}
			wantSuccess(t, "flood", flood, 0.13, 0.2)
			if want := int64(flood.sent + healthy.sent - len(flood.latencies) - len(healthy.latencies)); stats.Shed > want || stats.Shed < want*97/100 {
				t.Errorf("%d counted as shed, but %d failed", stats.Shed, want)
			}
		})
	}
}

func TestHeaviestClientIsShedFirst(t *testing.T) {
	light := tenants(8 * second)
	heavy := &stream{rate: 2000, from: second, until: light.until, clients: clients("heavy", 3, 1), work: 10 * ms, spread: 1}
	simulate(t, pool10, nil, light, heavy)
	wantSuccess(t, "light", light, 0.999, 1)
	wantThroughput(t, 950, 7*second, light, heavy)
	if got := light.percentile(75); got > 60*ms {
		t.Errorf("light clients took %v", got)
	}
}

func TestLongRequestsLeaveRoomForLightClients(t *testing.T) {
	for name, heavyClients := range map[string]int{"one": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			onset, light := tenants(6*second), tenants(20*second)
			light.from = onset.until
			heavy := &stream{rate: 30, from: 2 * second, until: light.until, clients: clients("heavy", heavyClients, 1), work: 600 * ms, spread: 0.3, timeout: 10 * second}
			simulate(t, pool10, nil, onset, light, heavy)
			wantSuccess(t, "light", light, 0.995, 1)
			if got := light.percentile(90); got > 120*ms {
				t.Errorf("light clients took %v", got)
			}
			wantThroughput(t, 0.8*10, 18*second, heavy) // of what the light clients leave
		})
	}
}

func TestHangingUpWinsNoSlots(t *testing.T) {
	healthy := tenants(10 * second)
	flood := &stream{rate: 2000, from: second, until: healthy.until, clients: []Client{{}}, work: 10 * ms, timeout: 2 * ms}
	simulate(t, pool10, nil, healthy, flood)
	wantSuccess(t, "tenants", healthy, 0.98, 1)
}

func TestHeavinessIsTheUpstreamsTime(t *testing.T) {
	now := time.Now()
	q := newQueue(now, 10*ms)
	serve := func(key string, took time.Duration) {
		q.push(&Permit{started: now.Add(-took)}, Client{Key: key})
		q.bill(q.pop(), now)
	}
	serve("costly", 600*ms)
	for range 20 {
		serve("frequent", 10*ms)
	}
	for _, key := range []string{"costly", "frequent", "new"} {
		q.push(&Permit{started: now}, Client{Key: key})
	}
	for _, want := range []string{"new", "frequent", "costly"} {
		next := q.pop()
		if q.bill(next, now); next.account.Key != want {
			t.Errorf("served %s, want %s", next.account.Key, want)
		}
	}
	for range 10 {
		now = now.Add(usageHalfLife)
		serve("last", 10*ms)
	}
	if len(q.accounts) != 1 {
		t.Errorf("%d accounts are left, want 1", len(q.accounts))
	}
}

func TestSlowedUpstreamKeepsWorkingAndRecovers(t *testing.T) {
	before, during, after := tenants(2*second), tenants(22*second), tenants(32*second)
	during.from, after.from = before.until, during.until+second
	stats := simulate(t, pool10, func(u *upstream) {
		time.Sleep(before.until)
		u.slowBy.Store(3)
		time.Sleep(during.until - during.from)
		u.slowBy.Store(0)
	}, before, during, after)
	wantThroughput(t, 0.97*250, 20*second, during)
	wantSuccess(t, "afterwards", after, 1, 1)
	if stats.Limit != 0 {
		t.Errorf("still limited to %d", stats.Limit)
	}
}

func TestUpstreamSlowsDuringAFlood(t *testing.T) {
	healthy := &stream{rate: 100, until: 12 * second, clients: clients("tenant", 20, 1), work: 10 * ms}
	flood := &stream{rate: 2000, from: second, until: healthy.until, clients: []Client{{}}, work: 10 * ms}
	simulate(t, pool10, func(u *upstream) {
		time.Sleep(4 * second)
		u.slowBy.Store(7)
	}, healthy, flood)
	wantSuccess(t, "tenants", healthy, 0.97, 1)
}

func TestLargePoolWithMixedRoutes(t *testing.T) {
	fast := &stream{rate: 300, until: 15 * second, clients: clients("tenant", 20, 1), work: 20 * ms, spread: 0.5}
	slow := &stream{rate: 50, until: fast.until, clients: fast.clients, work: 600 * ms, spread: 0.5, timeout: 5 * second}
	flood := &stream{rate: 1500, from: 5 * second, until: fast.until, clients: []Client{{}}, work: 200 * ms, spread: 0.5}
	simulate(t, func() *upstream { return pooled(150) }, nil, fast, slow, flood)
	wantSuccess(t, "fast", fast, 0.95, 1)
	wantSuccess(t, "slow", slow, 0.95, 1)
	wantThroughput(t, 0.8*570, 10*second, flood) // of what the tenants leave, onset included
}

func TestCapacityIsFoundFromErrors(t *testing.T) {
	healthy := tenants(20 * second)
	flood := &stream{rate: 2000, from: second, until: healthy.until, clients: []Client{{}}, work: 10 * ms, spread: 0.5}
	simulate(t, func() *upstream { return &upstream{pool: make(chan struct{}, 10), reject: true} }, nil, healthy, flood)
	wantSuccess(t, "tenants", healthy, 0.9, 1) // 0.4 without shedding
	wantThroughput(t, 750, 19*second, healthy, flood)
}

func TestHealthyUpstreamShedsNothing(t *testing.T) {
	some := clients("client", 10, 0)
	steady := func() *stream { return &stream{rate: 200, until: 12 * second, clients: some, work: 5 * ms, spread: 1} }
	burst := func(work time.Duration, spread float64) *stream {
		return &stream{rate: 500, from: 3 * second, until: 8 * second, clients: some, work: work, spread: spread, timeout: time.Minute}
	}
	early, events, broken := steady(), burst(0, 0), burst(5*ms, 0)
	early.until, broken.status = 3*second, http.StatusServiceUnavailable
	events.handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		time.Sleep(30 * second)
	})
	for name, streams := range map[string][]*stream{
		"fast and slow routes": {steady(), burst(2*second, 0.5)},
		"slow replaces fast":   {early, burst(second, 0.9)},
		"slow from the start":  {burst(3*second, 0.3)},
		"long polls":           {steady(), burst(30*second, 0)},
		"streams":              {steady(), events},
		"a broken route":       {steady(), broken},
		"a sudden crowd":       {steady(), {rate: 20_000, from: 3 * second, until: 3200 * ms, clients: some, work: 100 * ms, spread: 0.5}},
	} {
		t.Run(name, func(t *testing.T) {
			if stats := simulate(t, unbounded, nil, streams...); stats.Shed != 0 {
				t.Errorf("%d were shed", stats.Shed)
			}
		})
	}
}

func TestBusyPoolShedsNothing(t *testing.T) {
	for name, pause := range map[string]time.Duration{"steady": 0, "short pauses": 30 * ms, "long pauses": 100 * ms} {
		t.Run(name, func(t *testing.T) {
			fast := &stream{rate: 600, until: 15 * second, clients: clients("client", 3, 0), work: 10 * ms, spread: 0.5}
			slow := &stream{rate: 5, until: fast.until, clients: clients("report", 1, 0), work: 200 * ms, spread: 0.5}
			stats := simulate(t, pool10, func(u *upstream) {
				for range 4 {
					time.Sleep(3 * second)
					u.pause(pause)
				}
			}, fast, slow)
			if stats.Shed != 0 {
				t.Errorf("%d were shed", stats.Shed)
			}
		})
	}
}

func TestGRPCFailuresCount(t *testing.T) {
	for code, want := range map[string]outcome{"14": failed, "4": failed, "5": served, "": served} {
		if got := outcomeOf(t.Context(), http.StatusOK, http.Header{"Grpc-Status": {code}}); got != want {
			t.Errorf("code %q: outcome %d, want %d", code, got, want)
		}
	}
}

func TestAPermitIsGivenBackOnce(t *testing.T) {
	s := New()
	first := s.Admit(t.Context(), Client{})
	s.Admit(t.Context(), Client{})
	first.Finish(t.Context(), http.StatusOK, nil)
	first.Finish(t.Context(), http.StatusOK, nil)
	if stats := s.Stats(); stats.InFlight != 1 {
		t.Errorf("with one of two permits given back: %+v", stats)
	}
}
