package shed

import (
	"fmt"
	"testing"
	"time"
)

// A backlog of a plan's quick requests ends all at once, and its slow ones must not inherit the slots.
func TestQuickRequestsEarnAFloodOfSlowOnesNoSlots(t *testing.T) {
	for _, pool := range []int{13, 20, 36} {
		t.Run(fmt.Sprint("pool=", pool), func(t *testing.T) {
			const work, until = 6500 * ms, 65 * second
			high, flood := pros(100, until), anonymous(0.7*float64(pool), work, 2*second, until)
			flood.spread = 0.6
			simulate(t, func() *upstream { return pooled(pool) }, nil, high, flood, anonymous(50, 5*ms, 0, until))
			wantSuccess(t, "pro", high, 0.95, 1)
		})
	}
}

func TestAFewSlowRequestsDoNotHoldUpAPlansQuickOnes(t *testing.T) {
	for _, work := range []time.Duration{5 * ms, 20 * ms, 100 * ms} {
		t.Run(work.String(), func(t *testing.T) {
			const until = 15 * second
			surge := anonymous(1000, work, 5*second, until)
			stats := simulate(t, unbounded, nil, pros(50, until), anonymous(0.5, 6*second, 0, until), anonymous(20, work, 0, until), surge)
			if waited := surge.percentile(90) - work; stats.Shed != 0 || waited > 100*ms {
				t.Errorf("%d were shed, and the surge waited %v", stats.Shed, waited)
			}
		})
	}
}
