// Package refusals remembers what Redis said of the keys of refused calls, so that a flood is judged here.
package refusals

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

const (
	// A remembered state refuses without asking Redis for so many microseconds.
	leastTrust = 100_000
	mostTrust  = 1_000_000

	// waitsPerTrust keeps any trust above the least to a small part of the wait that the client was told.
	waitsPerTrust = 100

	// lingersFor is how long a state is kept past its use, for the calls that are about to find Redis away.
	lingersFor = 2_000_000

	maxStates     = 65_536
	refundStripes = 4096
)

// A Cache holds the last state seen of each such key. Other instances can only add to what is spent,
// bar refunds, resets and top-ups, so a remembered state may refuse but never admit.
type Cache struct{ *cache }

type cache struct {
	states table

	learning   sync.Mutex           // It guards refundedAt, and changes to the states.
	refundedAt [refundStripes]int64 // by a hash of the key, when the last reply to a refund came, in ticks
}

// New returns an empty Cache.
func New() Cache { return Cache{&cache{states: table{seed: rand.Uint64() | 1}}} }

// A remembered state is replaced, and never changed.
type remembered struct {
	id   wire.StateID
	gate *gate // It passes from each state of a key to the next.

	state   algo.State
	granted int64
	log     algo.Log
	logCost int64
	shape   core.Shape

	now         int64 // on the store's clock
	trip        wire.RoundTrip
	trustedFor  int64 // It is in microseconds.
	usefulUntil int64 // It is in ticks.

	handedOver sync.Once
}

// Len returns how many states are remembered.
func (c Cache) Len() int { return int(c.states.size.Load()) }

// Forget drops a state.
func (c Cache) Forget(id wire.StateID) {
	c.learning.Lock()
	defer c.learning.Unlock()
	c.states.remove(&id)
}

// Learn remembers the keys of the batch's refusals, and brings those already known up to date.
func (c Cache) Learn(b *wire.Batch, now int64, trip wire.RoundTrip) {
	c.learning.Lock()
	defer c.learning.Unlock()
	inUse := c.Len() > 0
	for i := range b.States {
		if s := &b.States[i]; s.Opened && (s.Refused || s.Refunded || inUse) {
			c.learn(s, now, trip)
		}
	}
}

// learn allows for batches that were out together, whose replies come in any order. The one state that must
// not stand is that from before a refund, since it would refuse too much.
func (c Cache) learn(s *wire.KeyState, now int64, trip wire.RoundTrip) {
	refundedAt := &c.refundedAt[binary.LittleEndian.Uint16(s.ID[:])%refundStripes]
	mayPrecedeRefund := trip.Sent < *refundedAt
	if s.Refunded {
		*refundedAt = max(*refundedAt, trip.Received)
	}
	known := c.states.find(&s.ID)
	switch {
	case known == nil && !s.Refused:
		return
	case s.Def == wire.Forget || s.Outdated || s.Refunded && mayPrecedeRefund:
		c.states.remove(&s.ID)
		return
	case mayPrecedeRefund:
		return
	}
	state := &remembered{
		id: s.ID, state: s.Meter.State, granted: s.Meter.Granted, shape: s.Def.Shape,
		log: slices.Clone(s.Meter.Log), logCost: s.LogCost,
		now: now, trip: trip, trustedFor: trustIn(s, known, trip), usefulUntil: trip.Received + max(s.Wait, leastTrust),
	}
	if known == nil {
		state.gate = new(gate)
		c.states.put(state)
		return
	}
	ranLater := known.now > now && trip.Sent < trip.Received && known.trip.Received > trip.Sent
	if ranLater && !s.Refunded {
		return
	}
	if !s.Refused || known.usefulUntil > state.usefulUntil {
		state.usefulUntil = known.usefulUntil
	}
	state.gate = known.gate
	c.states.put(state)
}

// trustIn doubles for as long as a key keeps asking and is refused. Otherwise a flood that is spread
// over many keys would repeat each too rarely to be refused from memory.
func trustIn(s *wire.KeyState, known *remembered, trip wire.RoundTrip) int64 {
	if known == nil || !s.Refused || s.Refunded || trip.Sent-known.trip.Sent > known.trustedFor+mostTrust {
		return leastTrust
	}
	trust := known.trustedFor
	if trip.Sent-known.trip.Sent >= trust { // Calls that were out together count once.
		trust *= 2
	}
	return max(min(trust, s.Wait/waitsPerTrust, mostTrust), leastTrust)
}

// Sweep drops the states that are of no more use.
func (c Cache) Sweep(ticks int64) {
	for known := range c.states.all() {
		if known.usefulUntil+lingersFor < ticks {
			c.Forget(known.id)
		}
	}
}

// Refuse answers a call that came at those ticks, and returns the store's time, if states of all its keys are at
// hand and refuse it. They must be fresh, or have come since the call did.
func (c Cache) Refuse(items []wire.Item, maxDelay time.Duration, ticks int64) (now int64, refused bool) {
	var longest *wire.Item
	var age, trust int64 // They are of the oldest state, and of the one that refuses longest.
	peek := true
	for i := range items {
		it := &items[i]
		known := c.states.find(&it.ID)
		if known == nil || it.Op > core.Check {
			return 0, false
		}
		if ticks >= known.trip.Received {
			age = max(age, ticks-known.trip.Sent)
		}
		at := max(ticks, known.trip.Sent)
		if known.trip.Sent == known.trip.Received { // A replaced clock may go back.
			at = ticks
		}
		if age >= mostTrust || !known.judge(it, maxDelay, at) || !known.isExact(it, at) {
			return 0, false
		}
		now, peek = known.clock(at), peek && it.Op == core.Check
		refuses := !it.Result.Fits && it.Charge.Mode().Binds()
		if refuses && (longest == nil || it.Result.RetryAfter > longest.Result.RetryAfter) {
			longest, trust = it, known.trustedFor
		}
	}
	return now, !peek && age < trust && longest.Def.Kind != core.Concurrent
}

// StillRefuses reports whether what was last seen of the item's key refuses it, however long ago that was.
func (c Cache) StillRefuses(it *wire.Item, maxDelay time.Duration, ticks int64) bool {
	known := c.states.find(&it.ID)
	if known == nil || it.Def.Kind == core.Concurrent || !known.judge(it, maxDelay, ticks) || it.Result.Fits {
		return false
	}
	logRefuses := known.logCost >= 0 && it.Charge.Cost() >= known.logCost && ticks < known.usefulUntil
	return it.Def.Kind != core.SlidingLog || logRefuses
}

// HandOver calls take with what remains under the item's limit, if that is known, once for each state seen.
func (c Cache) HandOver(it *wire.Item, ticks int64, take func(remaining int64)) {
	if known := c.states.find(&it.ID); known != nil && known.judge(it, core.Never, ticks) {
		known.handedOver.Do(func() { take(it.Result.Remaining) })
	}
}

// clock returns the latest that the store's time can be, so that nothing is refused that Redis would admit.
func (r *remembered) clock(ticks int64) int64 { return r.now + ticks - r.trip.Sent }

// judge sets the item's result, unless the state says nothing about it.
func (r *remembered) judge(it *wire.Item, maxDelay time.Duration, ticks int64) bool {
	if r.shape != it.Def.Shape || ticks < r.trip.Sent {
		return false
	}
	m := algo.Meter{State: r.state, Granted: r.granted, Log: r.log, Shape: &it.Def.Shape, Calendar: it.Def.Calendar}
	m.Advance(r.clock(ticks), r.shape.Rate)
	m.Judge(&it.Charge, maxDelay)
	m.Report(&it.Result)
	if !it.Result.Fits && it.Result.RetryAfter != core.Never { // The store's time may be this much earlier.
		it.Result.RetryAfter += time.Duration(r.trip.Received-r.trip.Sent) * time.Microsecond
	}
	return true
}

// isExact reports whether the few entries kept of a log were enough to judge the item.
func (r *remembered) isExact(it *wire.Item, ticks int64) bool {
	if len(r.log) == 0 {
		return true
	}
	inDebt := r.log[len(r.log)-1].Total > r.shape.Capacity
	if inDebt && ticks > r.trip.Sent { // Older entries than those kept may have expired, and with them some of what is used.
		return false
	}
	return r.clock(ticks) < r.log[0].At+r.shape.Period && (it.Result.Fits || it.Charge.Cost() == r.logCost)
}
