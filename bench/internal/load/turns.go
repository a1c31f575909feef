package load

import (
	"slices"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
)

// A Turn is one contender's load.
type Turn struct {
	Name   string
	Load   Load
	Server *testenv.Process
}

// MeasureInTurns runs each load for so many seconds in every iteration, after a round to warm up.
// It reports each one's medians of requests a second, and of its server's CPU for a request.
func MeasureInTurns(b *testing.B, turns []Turn, seconds int, want Outcome) {
	b.Helper()
	for _, turn := range turns {
		turn.Load.Run(b, 1)
	}
	figures := map[string][]float64{}
	for b.Loop() {
		for _, turn := range turns {
			before := cpuTime(turn.Server.Cmd.Process.Pid)
			run := turn.Load.Run(b, seconds)
			spent := cpuTime(turn.Server.Cmd.Process.Pid) - before
			run.check(b, want)
			rate, cpu := turn.Name+"-req/s", turn.Name+"-µs/req"
			figures[rate] = append(figures[rate], float64(run.Requests)/run.Elapsed.Seconds())
			figures[cpu] = append(figures[cpu], spent.Seconds()*1e6/float64(run.Requests))
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}
