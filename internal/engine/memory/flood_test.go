package memory

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

func (r *rig) decide(c core.Charge) (result core.Result) {
	r.Decide(c, 0, &result)
	return result
}

func (r *rig) isFlooded() bool { return r.shards[0].flood.isPublished() }

// The reference store never takes the short path, so it publishes no state.
func TestAPublishedStateAnswersAsTheTableWould(t *testing.T) {
	algorithms := []core.Algorithm{
		core.AlgorithmTokenBucket, core.AlgorithmLeakyBucket, core.AlgorithmFixedWindow, core.AlgorithmSlidingCounter,
	}
	for seed, algorithm := range algorithms {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		short, reference := newRig(t, 100), newRig(t, 100)
		limits := []core.Limit{limit(t, algorithm, 10, time.Minute), limit(t, algorithm, 12, time.Minute)}
		timesFlooded := 0
		for step := range 1500 {
			l := limits[step/100%2]
			charge, repeats := l.For("k").Times(1+random.Int64N(8)), 1
			switch random.IntN(8) {
			case 0:
				short.now = short.now.Add(time.Duration(random.IntN(60)-20) * time.Second)
				reference.now = short.now
			case 1:
				short.charge(charge.As(core.Credit))
				reference.charge(charge.As(core.Credit))
			case 2:
				_ = short.Reset(t.Context(), []core.Charge{charge})
				_ = reference.Reset(t.Context(), []core.Charge{charge})
			case 3, 4:
				repeats = 2 * floodRefusals
			}
			for range repeats {
				if got, want := short.decide(charge), reference.charge(charge); got != want {
					t.Fatalf("%s, step %d: got %+v, want %+v", algorithm, step, got, want)
				}
			}
			if short.isFlooded() {
				timesFlooded++
			}
		}
		if timesFlooded < 250 {
			t.Errorf("%s: a state was published after only %d steps", algorithm, timesFlooded)
		}
	}
}

func TestAFloodedKeyIsRefusedWhileItsTableIsLocked(t *testing.T) {
	r, charge := newRig(t, 100), limit(t, core.AlgorithmTokenBucket, 1, time.Hour).For("k")
	for range 1 + floodRefusals {
		r.decide(charge)
	}
	r.shards[0].mu.Lock()
	defer r.shards[0].mu.Unlock()
	if result := r.decide(charge); result.Fits || result.RetryAfter != time.Hour {
		t.Errorf("got %+v", result)
	}
}

func TestAFloodOnSeveralCoresGetsExactlyWhatIsRefunded(t *testing.T) {
	const refunds = 200
	r, charge := newRig(t, 100), limit(t, core.AlgorithmFixedWindow, 1, time.Hour).For("k")
	r.decide(charge)
	var admitted atomic.Int64
	var done atomic.Bool
	var flooders sync.WaitGroup
	flood := func() {
		if r.decide(charge).Fits {
			admitted.Add(1)
		}
	}
	flooders.Go(func() {
		for !done.Load() {
			flood()
		}
	})
	for range refunds {
		r.charge(charge.As(core.Credit))
		for range 2 * floodRefusals {
			flood()
		}
	}
	done.Store(true)
	flooders.Wait()
	if admitted.Load() != refunds {
		t.Errorf("%d calls were admitted after %d refunds", admitted.Load(), refunds)
	}
}
