package gateway

import (
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/flyball/flyball/bench/internal/load"
	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

var (
	only        = flag.String("contenders", "", "a pattern for the contenders to run")
	turnSeconds = flag.Int("turn", 4, "the seconds of a turn; a stock of prefetch takes the first one to build up")
)

var peers = []contender{
	{"bare", false, bareWith(statusOnly)},
	{"bare-in-full", false, bareWith(inFull)},
	{"nginx", false, startNginx},
	{"traefik-memory", false, traefikWith(usualHeap)},
	{"traefik-redis", true, traefikWith(usualHeap)},
	{"traefik-gogc-memory", false, traefikWith(roomyHeap)},
	{"traefik-gogc-redis", true, traefikWith(roomyHeap)},
	{"flyball-memory", false, flyballWith("token_bucket", "")},
	{"flyball-redis", true, flyballWith("token_bucket", "")},
	{"flyball-prefetch", true, flyballWith("token_bucket", ", prefetch: true")},
}

var peerCells = []cell{
	{name: "GET", outcome: load.Allowed, keys: 10_000},
	{name: "POST-1KB", outcome: load.Allowed, keys: 10_000, bodySize: 1000},
	{name: "GET-1k-keys", outcome: load.Allowed, keys: 1000},
	{name: "POST-1MiB", outcome: load.Allowed, keys: 10_000, bodySize: 1 << 20},
	{name: "TLS-upstream", outcome: load.Allowed, keys: 10_000, secure: true},
	{name: "Redis-2ms-away", outcome: load.Allowed, keys: 10_000, distance: 2 * time.Millisecond},
	{name: "flood-10k-keys", outcome: load.Refused, keys: 10_000},
	{name: "flood-one-key", outcome: load.Refused, keys: 1},
}

// suits reports whether the cell shows something of c that others do not.
func (c contender) suits(cell cell) bool {
	if c.name == "nginx" && cell.outcome == load.Refused && cell.keys > 1 {
		return false // Its lowest rate is one a minute, so it would admit every key again during a run.
	}
	return (c.redis || cell.distance == 0) && (c.name != "bare-in-full" || cell.outcome == load.Refused)
}

// BenchmarkPeers gives each contender one turn an iteration, so that a change in the machine's speed hits all alike.
func BenchmarkPeers(b *testing.B) {
	wanted := regexp.MustCompile(*only)
	for _, cell := range peerCells {
		b.Run(cell.name, func(b *testing.B) {
			upstream := startUpstream(b, cell)
			var turns []load.Turn
			for _, c := range peers {
				if wanted.MatchString(c.name) && c.suits(cell) {
					e := c.enter(b, cell, upstream)
					turns = append(turns, load.Turn{Name: c.name, Load: e.requests, Server: e.processes["server"]})
				}
			}
			load.MeasureInTurns(b, turns, *turnSeconds, cell.outcome)
		})
	}
}

// Each server must really limit by the key, or its figures would mean nothing.
func TestContendersLimitByKey(t *testing.T) {
	upstream := startUpstream(t, cell{secure: true})
	for _, c := range peers[2:] {
		t.Run(c.name, func(t *testing.T) {
			s := setting{upstream: upstream, outcome: load.Refused}
			if c.redis {
				s.redis = redistest.Start(t)
			}
			addr, _ := c.start(t, s)
			var got []int
			for _, key := range []string{"a", "a", "b"} {
				got = append(got, e2e.Get(t, "http://"+addr, "X-Key: "+key).Status)
			}
			if fmt.Sprint(got) != "[200 429 200]" || c.redis && len(s.redis.Keys("*")) < 2 {
				t.Errorf("got %v", got)
			}
		})
	}
}

// Traefik quietly falls back to its default proxy. Only the fast one names itself to the upstream, when it is asked to debug.
func TestTraefikUsesItsFastProxy(t *testing.T) {
	for _, secure := range []bool{false, true} {
		upstream := startUpstream(t, cell{secure: secure})
		start := traefikWith(usualHeap, "--experimental.fastproxy.debug=true")
		addr, _ := start(t, setting{upstream: upstream, outcome: load.Allowed})
		response := e2e.Get(t, "http://"+addr+fastProxyPath, "X-Key: a")
		if response.Status != http.StatusOK || response.Body != "enabled" {
			t.Errorf("with TLS %v: got %d %q", secure, response.Status, response.Body)
		}
	}
}
