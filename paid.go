package flyball

import (
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/flyball/flyball/internal/engine/core"
)

// A mark is a checksum of a charge that a call paid: of its limiter, limit, key and cost. It is never 0.
// Marks let a Decision know its charges without an allocation, and without keeping their keys.
type mark uint32

// extras hold what few decisions need: slots, and the marks that the Decision has no room for.
type extras struct {
	marks []mark

	store    core.Store // This granted the slots. It is nil if there are none.
	callID   uint64
	credits  [2][]core.Charge // These give back the slots in the keys' own state, and then the degraded ones.
	released atomic.Bool
}

var hashSeed = maphash.MakeSeed()

// hashOf hashes a charge's limit and key. The memory store's hash is used because each decision computes it anyway.
func (l *Limiter) hashOf(c *Charge) uint64 {
	if l.memory != nil {
		return l.memory.Hash(c.core())
	}
	return maphash.String(hashSeed, c.Key) ^ core.DefOf(c.Limit).ID[0]
}

func (l *Limiter) markOf(hash uint64, cost int64) mark {
	return mark((hash+uint64(cost))*l.multiplier>>32 | 1)
}

func (d *Decision) paid(m mark) bool {
	return slices.Contains(d.marks[:], m) || d.extras != nil && slices.Contains(d.extras.marks, m)
}

// record notes in d what its call paid. The hashes are those of the charges, or nil.
func (l *Limiter) record(d *Decision, callID uint64, charges []Charge, results []core.Result, hashes []uint64) {
	marked := 0
	for i := range charges {
		c, r := &charges[i], &results[i]
		switch kind := core.DefOf(c.Limit).Kind; {
		case c.Mode() != Force && (c.Mode() > Shadow || !d.Allowed || !r.Fits):
		case kind == core.Concurrent:
			d.needExtras().hold(l.store, callID, c, r.Degraded)
		case d.Allowed && kind.CanSettle():
			var hash uint64
			if hashes != nil {
				hash = hashes[i]
			} else {
				hash = l.hashOf(c)
			}
			if m := l.markOf(hash, c.Cost()); marked < len(d.marks) {
				d.marks[marked] = m
			} else {
				more := d.needExtras()
				more.marks = append(slices.Grow(more.marks, len(charges)-i), m)
			}
			marked++
		}
	}
}

func (d *Decision) needExtras() *extras {
	if d.extras == nil {
		d.extras = new(extras)
	}
	return d.extras
}

func (e *extras) hold(store core.Store, callID uint64, c *Charge, degraded bool) {
	e.store, e.callID = store, callID
	group := &e.credits[0]
	if degraded {
		group = &e.credits[1]
	}
	*group = append(*group, c.As(Credit).core())
}
