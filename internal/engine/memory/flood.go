package memory

import (
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

const (
	// floodRefusals is how often in a row a table refuses one key before it publishes that key's state.
	floodRefusals = 64

	// refusedCall is the ID of all calls that are refused without a lock. They have nothing to correct, and other IDs are odd.
	refusedCall = 2
)

// A flood is a copy of the state of a key that is refused again and again, from which any number of cores can refuse
// without the table's lock. Only the lock's holder writes it, and withdraws it before the key's own state changes.
type flood struct {
	version atomic.Uint64 // It is odd while the copy is published. A reader that sees it change has read nothing.

	lo       atomic.Uint64
	hi       atomic.Uint32
	known    atomic.Bool
	def      atomic.Pointer[core.Def]
	at, a, b atomic.Int64

	lastRefused, refusalsInARow uint32
}

func (f *flood) isPublished() bool { return f.version.Load()&1 == 1 }

func (f *flood) withdraw() {
	if f.isPublished() {
		f.version.Add(1)
	}
}

func (f *flood) withdrawKey(key id) {
	if f.isPublished() && f.lo.Load() == key.lo {
		f.version.Add(1)
	}
}

// noteRefusal is told of a slot that suits the charge, and has refused it.
func (f *flood) noteRefusal(s *slot, c core.Charge) {
	if f.lastRefused != s.hi {
		f.lastRefused, f.refusalsInARow = s.hi, 0
	}
	f.refusalsInARow++
	if f.refusalsInARow < floodRefusals {
		return
	}
	f.refusalsInARow = 0
	f.withdraw()
	f.lo.Store(s.lo)
	f.hi.Store(s.hi)
	f.known.Store(c.IsKnown())
	f.def.Store(core.DefOf(c.Limit))
	f.at.Store(s.state.At)
	f.a.Store(s.state.A)
	f.b.Store(s.state.B)
	f.version.Add(1)
}

// refuses reports whether the published state refuses the charge, and only then writes the result.
func (f *flood) refuses(key id, now int64, c core.Charge, maxDelay time.Duration, result *core.Result) bool {
	version, def := f.version.Load(), core.DefOf(c.Limit)
	if f.lo.Load() != key.lo || f.hi.Load() != key.hi || f.def.Load() != def || f.known.Load() != c.IsKnown() {
		return false
	}
	state := algo.State{At: f.at.Load(), A: f.a.Load(), B: f.b.Load()}
	if version&1 == 0 || f.version.Load() != version {
		return false
	}
	_, remaining, _ := state.Admit(&def.Shape, now, c.Cost(), maxDelay)
	if remaining >= 0 || remaining == algo.Undecided {
		return false
	}
	refuse(state, now, c, maxDelay, result)
	return true
}
