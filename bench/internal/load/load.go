// Package load drives servers on loopback with wrk and h2load, and reports their speed as benchmark metrics.
package load

import (
	"testing"
	"time"

	"github.com/flyball/flyball/internal/testenv"
)

// A Load sends requests for some whole seconds, and stops.
type Load interface {
	Run(t testing.TB, seconds int) Result
}

// A Result describes a run.
type Result struct {
	Requests int64 // that were answered
	Refused  int64 // of those, with a status of 400 or more
	Broken   int64 // timed out, or lost their connection
	Elapsed  time.Duration
	P99      time.Duration
}

// An Outcome is what a benchmark means its requests to get. A server that answers otherwise fails it.
type Outcome string

// The outcomes. A gRPC call is Allowed whatever its verdict, since its HTTP status is 200.
const (
	Allowed Outcome = "allowed"
	Refused Outcome = "refused"
)

// Measure runs load for -benchtime, a second an iteration, after a second to warm up. It reports the time a request
// takes at that rate, requests a second, the mean of each second's p99, and the CPU that each of servers spends on a request.
func Measure(b *testing.B, load Load, want Outcome, servers map[string]*testenv.Process) {
	b.Helper()
	load.Run(b, 1)
	before := map[string]time.Duration{}
	for name, server := range servers {
		before[name] = cpuTime(server.Cmd.Process.Pid)
	}
	var sum Result
	for b.Loop() {
		run := load.Run(b, 1)
		sum = Result{sum.Requests + run.Requests, sum.Refused + run.Refused, sum.Broken + run.Broken, sum.Elapsed + run.Elapsed, sum.P99 + run.P99}
	}
	sum.check(b, want)
	requests := float64(sum.Requests)
	b.ReportMetric(float64(sum.Elapsed)/requests, "ns/op")
	b.ReportMetric(requests/sum.Elapsed.Seconds(), "req/s")
	b.ReportMetric(sum.P99.Seconds()*1e3/float64(b.N), "p99-ms")
	for name, server := range servers {
		if spent := cpuTime(server.Cmd.Process.Pid) - before[name]; spent > 0 {
			b.ReportMetric(spent.Seconds()*1e6/requests, name+"-µs/req")
		}
	}
}

func (r Result) check(t testing.TB, want Outcome) {
	t.Helper()
	stray := r.Refused
	if want == Refused {
		stray = r.Requests - r.Refused
	}
	if r.Requests == 0 || (stray+r.Broken)*100 > r.Requests {
		t.Fatalf("of %d requests, %d were not %s, and %d more broke", r.Requests, stray, want, r.Broken)
	}
}
