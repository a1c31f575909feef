package memory

import (
	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

const (
	// evictionSample is how many keys are compared to choose the one to forget.
	evictionSample = 16

	// fruitlessSearchPause, in microseconds a key searched, keeps a flood against a table of protected keys cheap.
	fruitlessSearchPause = 20
)

// reserve counts room for one more key, forgetting one of t's if the store is full.
func (s *Store) reserve(t *table, now int64, key id, c *core.Charge, inUse []account) bool {
	for held := s.keys.Load(); held < s.maxKeys; held = s.keys.Load() {
		if s.keys.CompareAndSwap(held, held+1) {
			return true
		}
	}
	i := t.victim(now, key, c, inUse)
	if i < 0 {
		return false
	}
	if !t.expired(&t.slots[i], now) {
		s.evicted.Add(1)
	}
	t.forget(i)
	return true
}

// victim returns the slot that can best be spared for a new key, or -1 if none may be forgotten.
// It looks past its sample only until it finds one that is no known client's quota.
func (t *table) victim(now int64, key id, c *core.Charge, inUse []account) int {
	newcomer := group{class: classOf(c)}
	if i, held := t.findGroup(&newcomer.class); held {
		newcomer.slots = t.groups[i].slots
	}
	best, least := -1, loss{tier: forbidden}
	consider := func(i int) {
		if loss := t.lossOf(&t.slots[i], now, &newcomer); loss.isBelow(least) && !holds(inUse, t.slots[i].id()) {
			best, least = i, loss
		}
	}
	if i := t.find(t.newest); i >= 0 {
		consider(i)
	}
	pausedTill := &t.noVictimTill
	if newcomer.known {
		pausedTill = &t.noVictimForKnownTill
	}
	searchesOn := func() bool { return least.tier >= knownQuota && now >= *pausedTill }
	seen := 0
	for i := t.home(key.lo); seen < t.count && (seen < evictionSample || searchesOn()); i = t.next(i) {
		if t.slots[i].group != 0 {
			seen++
			consider(i)
		}
	}
	if searchesOn() {
		*pausedTill = now + fruitlessSearchPause*int64(t.count)
	}
	return best
}

// A tier is the first thing by which losses compare.
type tier uint8

const (
	expired tier = iota
	ordinary
	strangersBan
	knownQuota
	forbidden
)

// A loss is what forgetting a key would cost. Within a tier the largest group gives way, since that
// is the one that floods the store, and within the group the key that has spent the smallest share.
type loss struct {
	tier      tier
	groupSize int
	share     float64
}

func (l loss) isBelow(other loss) bool {
	switch {
	case l.tier != other.tier:
		return l.tier < other.tier
	case l.groupSize != other.groupSize:
		return l.groupSize > other.groupSize
	}
	return l.share < other.share
}

func (c *class) isKnownQuota() bool { return c.known && c.Durable }

// lossOf judges a slot as room for a key of the newcomer's group.
func (t *table) lossOf(s *slot, now int64, newcomer *group) loss {
	var m algo.Meter
	t.read(s, &m)
	if m.Expiry() <= now {
		return loss{tier: expired}
	}
	holder := t.groupOf(s)
	outranks := newcomer.isKnownQuota() && !holder.known
	isOutOfReach := holder.slots < newcomer.slots && !outranks || holder.isKnownQuota() && !newcomer.isKnownQuota()
	if isOutOfReach || holder.Kind == core.Concurrent || holder.granted > 0 {
		return loss{tier: forbidden}
	}
	spent := m.A // A window that has not expired holds its count, and could not advance without its limit's calendar.
	if holder.Kind != core.FixedWindow {
		m.Advance(now, m.Shape.Rate)
		spent = m.Spent()
	}
	l := loss{ordinary, holder.slots, float64(spent) / float64(m.Shape.Capacity)}
	isHog := 2*holder.slots > t.count && holder.slots > 4*newcomer.slots && !holder.isKnownQuota()
	losesEvenIfSpent := newcomer.known && !holder.known || isHog && newcomer.Kind != core.Ban
	switch {
	case holder.Kind == core.Ban && outranks:
		l.tier = strangersBan
	case holder.Kind == core.Ban, l.share > 0.5 && !losesEvenIfSpent:
		return loss{tier: forbidden}
	case holder.isKnownQuota():
		l.tier = knownQuota
	}
	return l
}

func holds(accounts []account, key id) bool {
	for i := range accounts {
		if accounts[i].key == key {
			return true
		}
	}
	return false
}
