package memory

import (
	"time"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

// Decide is Apply for the commonest call: one charge for which core.IsPlain holds. The result must start as zero.
// It also returns the charge's Hash.
func (s *Store) Decide(c core.Charge, maxDelay time.Duration, result *core.Result) (core.Receipt, uint64) {
	def := core.DefOf(c.Limit)
	key := s.idOf(def, c.Key)
	t := &s.shards[s.shardOf(key)]
	flooded := t.flood.isPublished() // This also fetches the table while the clock is read.
	now := s.now()
	if flooded && t.flood.refuses(key, now, c, maxDelay, result) {
		return core.Receipt{At: now, ID: refusedCall}, key.lo
	}

	t.mu.Lock() // Unlike t.Lock, this leaves another key's flood published.
	i := t.find(key)
	if i < 0 || !t.groupOf(&t.slots[i]).suits(&def.Shape, c.Terms) {
		t.Unlock()
		return s.decideInFull(now, key, c, maxDelay, result), key.lo
	}
	receipt := t.receipt(now)
	slot := &t.slots[i]
	next, remaining, delay := slot.state.Admit(&def.Shape, now, c.Cost(), maxDelay)
	switch {
	case remaining == algo.Undecided:
		t.flood.withdrawKey(key)
		t.meterAndUnlock(slot, now, c, maxDelay, result)
		return receipt, key.lo
	case remaining < 0:
		state := slot.state
		t.flood.noteRefusal(slot, c)
		t.Unlock()
		refuse(state, now, c, maxDelay, result)
		return receipt, key.lo
	}
	t.flood.withdrawKey(key)
	slot.state = next
	if t.changes.tracked && def.Saved {
		t.noteCharge(slot, def)
	}
	t.Unlock()
	result.Fits, result.Remaining, result.Delay = true, remaining, delay
	result.Used = def.Capacity - remaining
	if def.Kind == core.FixedWindow {
		result.WindowEnd = next.B
	}
	result.ResetAfter = next.Until(&def.Shape, now, remaining+1)
	return receipt, key.lo
}

// refuse works on a copy of the state, so that a flood holds its table no longer than it must.
func refuse(state algo.State, now int64, c core.Charge, maxDelay time.Duration, result *core.Result) {
	var m algo.Meter
	m.State, m.Shape = state, &core.DefOf(c.Limit).Shape
	m.Advance(now, m.Shape.Rate)
	m.Judge(&c, maxDelay)
	m.Report(result)
}

func (t *table) meterAndUnlock(slot *slot, now int64, c core.Charge, maxDelay time.Duration, result *core.Result) {
	var m algo.Meter
	t.read(slot, &m)
	m.Shape, m.Calendar = &core.DefOf(c.Limit).Shape, core.DefOf(c.Limit).Calendar
	m.Advance(now, m.Shape.Rate)
	changed := m.Commit(&c, m.Judge(&c, maxDelay), 0)
	m.Report(result)
	if changed {
		t.write(slot, &m)
		if t.changes.tracked && m.Shape.Saved {
			t.noteCharge(slot, core.DefOf(c.Limit))
		}
	}
	t.Unlock()
}

func (s *Store) decideInFull(now int64, key id, c core.Charge, maxDelay time.Duration, result *core.Result) core.Receipt {
	var results [1]core.Result
	receipt := s.apply(now, core.Call{MaxDelay: maxDelay}, []core.Charge{c}, results[:], []account{{key: key}})
	*result = results[0]
	return receipt
}
