package flyball_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/flyball/flyball"
)

func TestNewLimitNamesTheCause(t *testing.T) {
	const leaky, window = flyball.AlgorithmLeakyBucket, flyball.AlgorithmFixedWindow
	for cause, spec := range map[string]flyball.Spec{
		"name is empty":         {Limit: 1, Period: time.Second},
		`algorithm "gcra"`:      {Name: "l", Algorithm: "gcra", Period: time.Second},
		`failure mode "open"`:   {Name: "l", OnFailure: "open", Period: time.Second},
		"limit -1":              {Name: "l", Limit: -1, Period: time.Second},
		"limit 1000000000001":   {Name: "l", Limit: 1e12 + 1, Period: time.Second},
		"burst -1":              {Name: "l", Burst: -1, Period: time.Second},
		"queue -2":              {Name: "l", Algorithm: leaky, Queue: -2, Period: time.Second},
		"burst applies":         {Name: "l", Algorithm: window, Burst: 1, Period: time.Second},
		"prefetch does not go":  {Name: "l", Algorithm: leaky, Prefetch: true, Period: time.Second},
		"queue applies":         {Name: "l", Queue: 1, Period: time.Second},
		"period 60ns":           {Name: "l", Limit: 1, Period: 60},
		"period 8808h":          {Name: "l", Limit: 1, Period: 367 * 24 * time.Hour},
		"100 years":             {Name: "l", Limit: 1, Period: 24 * time.Hour, Burst: 36526},
		`calendar unit "year"`:  {Name: "l", Calendar: "year"},
		"not a leaky_bucket":    {Name: "l", Algorithm: leaky, Calendar: flyball.Day},
		"quota has no period":   {Name: "l", Calendar: flyball.Day, Period: time.Hour},
		"zone applies":          {Name: "l", Period: time.Hour, Zone: time.UTC},
		"a concurrency limit h": {Name: "l", Algorithm: flyball.AlgorithmConcurrent, Period: time.Hour},
	} {
		if _, err := flyball.NewLimit(spec); !errors.Is(err, flyball.ErrInvalidLimit) || !strings.Contains(err.Error(), cause) {
			t.Errorf("NewLimit(%+v) = %v, want an error about %q", spec, err, cause)
		}
	}
}

func TestDefaultCapacity(t *testing.T) {
	for capacity, spec := range map[int64]flyball.Spec{
		100: {Limit: 100, Period: time.Minute},
		51:  {Algorithm: flyball.AlgorithmLeakyBucket, Limit: 100, Period: time.Minute},
		101: {Algorithm: flyball.AlgorithmLeakyBucket, Limit: 100, Period: time.Second},
		1:   {Algorithm: flyball.AlgorithmLeakyBucket, Limit: 100, Period: time.Second, Queue: flyball.NoQueue},
		0:   {Period: time.Second, Burst: 5},
	} {
		spec.Name = "l"
		if l, err := flyball.NewLimit(spec); err != nil || l.Capacity() != capacity {
			t.Errorf("NewLimit(%+v) has capacity %d, %v; want %d", spec, l.Capacity(), err, capacity)
		}
	}
}

func TestConstructorsPanicOnBadConstants(t *testing.T) {
	for cause, construct := range map[string]func(){
		"period 0s":      func() { flyball.FixedWindow("l", 1, 0) },
		"negative queue": func() { flyball.LeakyBucket("l", 1, time.Second, -1) },
	} {
		func() {
			defer func() {
				if message, _ := recover().(string); !strings.Contains(message, cause) {
					t.Errorf("panicked with %q, want %q", message, cause)
				}
			}()
			construct()
		}()
	}
}
