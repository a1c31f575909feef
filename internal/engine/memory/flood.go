package memory

import (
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

// A flood is a copy of the state of a key that is refused again and again. It never changes, so any number of cores
// can refuse from it without taking the table's lock. It is withdrawn before the key's own state changes.
type flood struct {
	key   id
	state algo.State
	class class
}

// A streak counts the refusals of one key that no other key's has interrupted.
type streak struct {
	key      uint32
	refusals uint32
}

// Lock takes the table for work that may change any of its keys.
func (t *table) Lock() {
	t.mu.Lock()
	if t.flood.Load() != nil {
		t.flood.Store(nil)
	}
}

// Unlock gives the table back.
func (t *table) Unlock() { t.mu.Unlock() }

// endFloodOf must precede a change to key's state by a caller that has taken only t.mu.
func (t *table) endFloodOf(key id) {
	if f := t.flood.Load(); f != nil && f.key == key {
		t.flood.Store(nil)
	}
}

func (t *table) noteRefusal(s *slot) {
	if t.streak.key != s.hi {
		t.streak = streak{key: s.hi}
	}
	t.streak.refusals++
	if t.streak.refusals == floodRefusals {
		t.streak.refusals = 0
		t.flood.Store(&flood{s.id(), s.state, t.groupOf(s).class})
	}
}

// refuseFlood reports whether the published state refuses the charge, and only then writes the result.
func (t *table) refuseFlood(key id, now int64, c core.Charge, maxDelay time.Duration, result *core.Result) bool {
	f, shape := t.flood.Load(), &core.DefOf(c.Limit).Shape
	if f == nil || f.key != key || !f.class.suits(shape, c.Terms) {
		return false
	}
	_, remaining, _ := f.state.Admit(shape, now, c.Cost(), maxDelay)
	if remaining >= 0 || remaining == algo.Undecided {
		return false
	}
	refuse(f.state, now, c, maxDelay, result)
	return true
}
