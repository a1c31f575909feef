// Package gateway times the gateway beside Traefik, nginx and bare net/http, on 64 connections.
// A benchmark's name is Peers/CELL or Algorithms/OUTCOME/keys=N/STORE-ALGORITHM.
package gateway

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball/bench/internal/load"
	"github.com/flyball/flyball/bench/internal/relay"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

func TestMain(m *testing.M) {
	relay.ServeIfAsked()
	if os.Getenv(bareVariable) != "" {
		serveBare(os.Args[1], os.Args[2])
	}
	e2e.Main(m)
}

// A cell is a load, and what surrounds the server that takes it.
type cell struct {
	name     string
	outcome  load.Outcome // Allowed means a limit that nobody reaches, and Refused one request a key.
	keys     int
	bodySize int // With 0 the requests are GETs, and otherwise POSTs.
	secure   bool
	distance time.Duration // Redis is so far away.
}

// A setting is what a server is started for. Each limits by the header X-Key.
type setting struct {
	upstream upstream
	outcome  load.Outcome
	redis    *redistest.Server // It is nil for memory.
}

// A starter returns its server's address.
type starter func(testing.TB, setting) (string, *testenv.Process)

type contender struct {
	name  string
	redis bool
	start starter
}

// An entry is a contender that is ready for a cell's load.
type entry struct {
	addr      string
	requests  load.HTTP
	processes map[string]*testenv.Process
}

func (c contender) enter(t testing.TB, cell cell, upstream upstream) entry {
	e, s := entry{processes: map[string]*testenv.Process{}}, setting{upstream: upstream, outcome: cell.outcome}
	if c.redis {
		s.redis = redistest.Start(t)
		e.processes["redis"] = s.redis.Process()
	}
	if c.redis && cell.distance > 0 {
		s.redis = relay.Start(t, s.redis, cell.distance)
	}
	e.addr, e.processes["server"] = c.start(t, s)
	e.requests = load.HTTP{URL: "http://" + e.addr + "/v1/orders", Headers: []string{"X-Key: " + load.Key}, Keys: cell.keys}
	if cell.bodySize > 0 {
		e.requests.Method, e.requests.Body = http.MethodPost, strings.Repeat("a", cell.bodySize)
		e.requests.Headers = append(e.requests.Headers, "Content-Type: application/json")
	}
	for tries := 0; cell.outcome == load.Refused && cell.keys > 1 && tries < 10; tries++ {
		if e.requests.Run(t, 1).Requests > int64(cell.keys) { // Then every key is spent.
			break
		}
	}
	return e
}

// BenchmarkAlgorithms times flyball alone.
func BenchmarkAlgorithms(b *testing.B) {
	upstream := startUpstream(b, cell{})
	for _, cell := range []cell{
		{name: "proxied", outcome: load.Allowed, keys: 1},
		{name: "proxied", outcome: load.Allowed, keys: 10_000},
		{name: "proxied", outcome: load.Allowed, keys: 1_000_000},
		{name: "refused", outcome: load.Refused, keys: 1},
		{name: "refused", outcome: load.Refused, keys: 10_000}, // Spending a million keys first would take minutes.
	} {
		for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_counter", "sliding_log", "leaky_bucket"} {
			start := flyballWith(algorithm, "")
			for _, c := range []contender{{"redis-" + algorithm, true, start}, {"memory-" + algorithm, false, start}} {
				b.Run(fmt.Sprintf("%s/keys=%d/%s", cell.name, cell.keys, c.name), func(b *testing.B) {
					e := c.enter(b, cell, upstream)
					load.Measure(b, e.requests, cell.outcome, e.processes)
				})
			}
		}
	}
}
