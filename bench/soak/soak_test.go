// Package soak runs gateways for a long time, and fails if they grow, err, admit too much or keep wrong books.
package soak

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

var duration = flag.Duration("duration", 10*time.Minute, "of the soak")

const (
	hotRate, hotBurst = 20, 20 // They are the numbers of the one key that always asks for more.
	round             = 20 * time.Second
	outage            = 3 * time.Second
)

func TestMain(m *testing.M) { e2e.Main(m) }

const policyTemplate = `
gateway:
  listen: "127.0.0.1:0"
  upstream: ${UPSTREAM}
  upstreams:
    - {match: [/llm/], url: "${VENDOR}", set_headers: {Authorization: "Bearer ${VENDOR_KEY}"}}
  usage_path: /rate_limit
  shed: true
admin: {listen: "127.0.0.1:0"}
store: {redis: "${REDIS}"}
trusted_proxies: [127.0.0.1/32]
plans: [anonymous, pro]
clients: {file: clients.yaml, required: false}
log: {file: decisions.jsonl}
webhook: {url: "${HOOKS}", secret: whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSwMfKQ9r8GKYo=}
prices:
  mock: {input: %d, output: %d}
rules:
  - {name: hot, match: [/hot], key: global, limit: %d/s, burst: %d}
  - {name: bucket, match: [/v1/], limit: %d/s}
  - {name: log, match: [/v1/], limit: 100/10s, algorithm: sliding_log}
  - {name: shadow, match: [/v1/], limit: 1/s, algorithm: sliding_counter, shadow: true}
  - {name: busy, match: [/v1/], key: global, concurrent: 5000}
  - {name: bytes, match: [/v1/], limit: 1000/s, algorithm: fixed_window, cost: 100, settle: bytes}
  - {name: login, match: [POST /login], key: "body:username", limit: 5/10s}
  - {name: items, match: [POST /rpc], limit: 100k/month, cost: items, notify: [1%%]}
  - {name: feed, match: [/feed], limit: 10m/month, prefetch: true}
  - {name: tokens, match: [/llm/], settle: llm, limit: 1b/week}
  - {name: budget, match: [/llm/], settle: llm, limit: $1000/month}
  - {name: slot, match: [/slow], concurrent: 1}
`

// policy changes a number with each version, so that every reload is a real one.
func policy(version int) string {
	return fmt.Sprintf(policyTemplate, inputPrice, outputPrice, hotRate, hotBurst, 100+version)
}

func startGateway(b *testing.B, env []string) *e2e.Server {
	cmd := e2e.Command(b, b.TempDir(), "serve", "--config", "flyball.yaml")
	cmd.Env = append(os.Environ(), env...)
	e2e.WriteFile(b, filepath.Join(cmd.Dir, "flyball.yaml"), policy(0))
	e2e.WriteFile(b, filepath.Join(cmd.Dir, "clients.yaml"), clientsFile())
	return e2e.Start(b, cmd)
}

// clientsFile gives each client its name as its key, and a billing cycle that does not turn during the soak.
func clientsFile() (file string) {
	cycleStart := time.Now().AddDate(0, 0, -3).Format(time.DateOnly)
	for _, name := range append(slices.Clone(customers), quitter) {
		file += fmt.Sprintf("- {name: %s, plan: pro, cycle_start: %s, key_sha256: %x}\n",
			name, cycleStart, sha256.Sum256([]byte(name)))
	}
	return file
}

func metric(b *testing.B, gateway *e2e.Server, name string) float64 {
	metrics := e2e.Get(b, "http://"+gateway.Admin+"/metrics").Body
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(metrics)
	if match == nil {
		b.Fatalf("no metric %s", name)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

// BenchmarkSoak sends two gateways strangers and customers all the time. In each round it
// reloads both, and then freezes Redis, restarts it empty, or flushes its scripts.
func BenchmarkSoak(b *testing.B) {
	redis, outside := redistest.Start(b), startOutside(b)
	env := append(outside.env, "REDIS="+redis.URL)
	gateways := []*e2e.Server{startGateway(b, env), startGateway(b, env)}
	time.Sleep(5 * time.Second) // The instances count each other meanwhile.

	ctx, stop := context.WithTimeout(b.Context(), *duration+2*time.Minute)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	load, started := &traffic{b: b}, time.Now()
	for i := range 16 {
		callers.Go(func() { load.call(ctx, gateways[i%2]) })
	}

	outages, quotas := 0, quotaBooks{b: b, served: &outside.served}
	var resident, goroutines []float64
	rounds := max(int(*duration/round), len(faults))
	for i := range rounds {
		for _, gateway := range gateways {
			e2e.WriteFile(b, filepath.Join(gateway.Cmd.Dir, "flyball.yaml"), policy(i+1))
		}
		fault := faults[i%len(faults)]
		fault.cause(redis)
		outages += fault.outages
		time.Sleep(time.Until(started.Add(time.Duration(i+1) * round)))
		resident = append(resident, metric(b, gateways[0], "process_resident_memory_bytes")/1e6)
		goroutines = append(goroutines, metric(b, gateways[0], "go_goroutines"))
		load.withoutCustomers(func() { quotas.compare(gateways[i%2], fault) })
	}
	stop()
	callers.Wait()

	exact, admitted := hotBurst+hotRate*time.Since(started).Seconds(), float64(load.hotAdmitted.Load())
	extra := (admitted - exact) / hotBurst / float64(outages)
	reloads := metric(b, gateways[0], `flyball_reloads_total{result="success"}`)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(load.requests.Load()), "requests")
	b.ReportMetric(float64(outages), "outages")
	b.ReportMetric(reloads, "reloads")
	b.ReportMetric(extra, "extra-bursts/outage")
	// An outage grants the instances' own buckets once, and a Redis that has restarted has a full one.
	if extra > 2 || admitted < 0.9*exact {
		b.Errorf("the hot client had %.0f admitted, where %.0f is exact", admitted, exact)
	}
	if reloads < float64(rounds) {
		b.Errorf("%.0f reloads in %d rounds", reloads, rounds)
	}
	if metric(b, gateways[0], "flyball_store_prefetched_charges_total") == 0 {
		b.Error("nothing was decided from prefetched allowance")
	}
	if wrong := load.wrong.Load(); wrong > 0 {
		b.Errorf("%d wrong statuses", wrong)
	}
	wantFlat(b, "MB", resident)
	wantFlat(b, "goroutines", goroutines)
	testenv.Eventually(b, "the slot of the client that hangs up to be free", func() bool {
		return e2e.Get(b, gateways[0].URL("/slow"), "X-API-Key: "+quitter).Status == http.StatusOK
	})
	wantTheLogsToAddUp(b, gateways, &outside.served)
	outside.wantNotified(b)
}

type fault struct {
	name    string
	cause   func(*redistest.Server)
	outages int
	empties bool
}

var faults = []fault{
	{name: "a freeze", outages: 1, cause: func(redis *redistest.Server) {
		redis.Freeze()
		time.Sleep(outage)
		redis.Thaw()
	}},
	{name: "a restart", outages: 1, empties: true, cause: func(redis *redistest.Server) {
		redis.Kill()
		time.Sleep(outage)
		redis.Restart()
	}},
	{name: "a flush of the scripts", cause: func(redis *redistest.Server) { redis.Do("SCRIPT", "FLUSH") }},
}

// wantFlat compares the peaks of the last two thirds; the first is for warming up.
func wantFlat(b *testing.B, unit string, samples []float64) {
	third := len(samples) / 3
	middle, last := slices.Max(samples[third:2*third]), slices.Max(samples[2*third:])
	b.ReportMetric(middle, "middle-"+unit)
	b.ReportMetric(last, "last-"+unit)
	if last > 1.25*middle {
		b.Errorf("%s grew: %.0f", unit, samples)
	}
}
