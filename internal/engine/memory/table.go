package memory

import (
	"slices"
	"sync"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
)

// An id is a 96-bit hash of a limit and a key. The key itself is never kept.
type id struct {
	lo uint64
	hi uint32
}

// A slot has no pointers, so the collector never scans a table.
type slot struct {
	lo    uint64
	hi    uint32
	group uint32     // an index into table.groups, and the unsaved bit; 0 marks an empty slot
	state algo.State // in a sliding log, A is an index into table.logs
}

func (s *slot) id() id { return id{s.lo, s.hi} }

// A class is what the keys of one limit and plan have in common. Eviction keeps classes apart.
type class struct {
	core.Shape
	limit uint32 // a hash of the limit's identity; 0 for a key from a file, until it is next charged
	known bool   // A known client has been charged.

	granted int64 // It is the meter's Granted. Few keys have any, so a slot has no room for it.
}

func classOf(c *core.Charge) class {
	def := core.DefOf(c.Limit)
	return class{Shape: def.Shape, limit: limitHash(def), known: c.IsKnown()}
}

func limitHash(def *core.Def) uint32 { return uint32(def.ID[1] >> 32) }

// suits reports whether a key of this class can take a charge and stay in it.
func (c *class) suits(shape *core.Shape, terms core.Terms) bool {
	return c.SameNumbers(shape) && c.granted == 0 && (!terms.IsKnown() || c.known)
}

// keeps reports whether a key of this class is still of it after a charge that leaves it with granted.
func (c *class) keeps(charge *core.Charge, granted int64) bool {
	def := core.DefOf(charge.Limit)
	return c.Shape == def.Shape && c.limit == limitHash(def) && c.granted == granted && (c.known || !charge.IsKnown())
}

// A group is the slots of one class in a table.
type group struct {
	class
	slots int
}

func (t *table) groupOf(s *slot) *group { return &t.groups[s.group&^unsaved] }

// A table is one shard: an open-addressed hash table with linear probing, under one lock.
type table struct {
	mu     sync.Mutex
	calls  uint64 // It numbers the receipts.
	slots  []slot
	spread uint64 // It is a secret odd multiplier, so that stable ids cannot be aimed at one place.
	flood  flood  // Its version is in the lock's cache line.
	groups []group
	count  int

	logs       []algo.Log
	freeLogs   []int64
	groupIndex map[class]uint32
	freeGroups []uint32

	changes    changes
	skipsShort bool // Only durable limits have ids that the next process could find.

	newest  id    // the latest insertion: under a flood, the likeliest key to evict
	sweptAt int64 // when it was last swept in place of growing

	// A search of every slot found no stranger to evict, and is not repeated until then.
	noVictimTill, noVictimForKnownTill int64

	_ [16]byte // A table fills whole cache lines.
}

// Lock takes the table for work that may change any of its keys.
func (t *table) Lock() {
	t.mu.Lock()
	t.flood.withdraw()
}

// Unlock gives the table back.
func (t *table) Unlock() { t.mu.Unlock() }

const (
	shardBits  = 10
	minSlots   = 8
	smallTable = 256
)

func (t *table) home(lo uint64) int {
	return int(uint64(uint32(lo*t.spread>>(32-shardBits))) * uint64(len(t.slots)) >> 32)
}

func (t *table) next(i int) int {
	if i++; i == len(t.slots) {
		return 0
	}
	return i
}

// find returns the index of key's slot, or -1.
func (t *table) find(key id) int {
	for i := t.home(key.lo); i < len(t.slots) && t.slots[i].group != 0; i = t.next(i) {
		if s := &t.slots[i]; s.lo == key.lo && s.hi == key.hi {
			return i
		}
	}
	return -1
}

// read fills m from a slot, under the numbers that the slot was saved with.
func (t *table) read(s *slot, m *algo.Meter) {
	m.State, m.Shape, m.Granted = s.state, &t.groupOf(s).Shape, t.groupOf(s).granted
	if m.Shape.Kind == core.SlidingLog {
		m.Log = t.logs[s.state.A]
	}
}

// write saves m's state in the slot that it was read from.
func (t *table) write(s *slot, m *algo.Meter) {
	if s.state = m.State; m.Shape.Kind == core.SlidingLog {
		t.logs[s.state.A] = m.Log
	}
}

// regroup moves a slot to the class of a charge, and reports whether that changed what a file holds of it.
// A key stays known once it is, or a stranger who shares it could expose it to eviction.
func (t *table) regroup(s *slot, c *core.Charge, granted int64) bool {
	if t.groupOf(s).keeps(c, granted) {
		return false
	}
	old, next := t.groupOf(s).class, classOf(c)
	next.known, next.granted = next.known || old.known, granted
	t.leave(s.group &^ unsaved)
	s.group = t.join(&next) | s.group&unsaved
	return next.Shape != old.Shape || next.known != old.known || next.granted != old.granted
}

// crowded keeps probes short: a table is at most two thirds full, and while it is small, half.
func (t *table) crowded(more int) bool {
	if len(t.slots) < smallTable {
		return 2*(t.count+more) > len(t.slots)
	}
	return 3*(t.count+more) > 2*len(t.slots)
}

// grow adds only a quarter, which keeps a key of a large table under 80 bytes.
func (t *table) grow() {
	old := t.slots
	t.slots = slices.Grow([]slot(nil), len(old)+max(len(old)/4, minSlots))
	t.slots = t.slots[:cap(t.slots)]
	for _, s := range old {
		if s.group != 0 {
			t.place(s)
		}
	}
}

// insert adds a key that is absent. The slot that it returns is good until the table next changes.
func (t *table) insert(key id, of *class, m *algo.Meter) *slot {
	if t.crowded(1) {
		t.grow()
	}
	s := slot{lo: key.lo, hi: key.hi, group: t.join(of), state: m.State}
	if m.Shape.Kind == core.SlidingLog {
		s.state.A = claim(&t.logs, &t.freeLogs)
		t.logs[s.state.A] = m.Log
	}
	t.count++
	t.newest = key
	return t.place(s)
}

func (t *table) place(s slot) *slot {
	i := t.home(s.lo)
	for t.slots[i].group != 0 {
		i = t.next(i)
	}
	t.slots[i] = s
	return &t.slots[i]
}

// remove empties slot i, and moves later slots back so that every probe still reaches its key.
func (t *table) remove(i int) {
	if s := &t.slots[i]; t.groupOf(s).Kind == core.SlidingLog {
		t.logs[s.state.A] = nil
		t.freeLogs = append(t.freeLogs, s.state.A)
	}
	t.leave(t.slots[i].group &^ unsaved)
	for j := t.next(i); t.slots[j].group != 0; j = t.next(j) {
		if t.distance(t.home(t.slots[j].lo), j) >= t.distance(i, j) {
			t.slots[i], i = t.slots[j], j
		}
	}
	t.slots[i] = slot{}
	t.count--
}

func (t *table) distance(from, to int) int {
	if to < from {
		to += len(t.slots)
	}
	return to - from
}

// rebuild gives back the memory that removed keys left behind.
func (t *table) rebuild() {
	old := table{slots: t.slots, groups: t.groups, logs: t.logs}
	t.slots, t.count = make([]slot, 3*t.count), 0
	t.groups, t.groupIndex, t.freeGroups, t.logs, t.freeLogs = nil, nil, nil, nil, nil
	for i := range old.slots {
		if s := &old.slots[i]; s.group != 0 {
			var m algo.Meter
			old.read(s, &m)
			t.insert(s.id(), &old.groupOf(s).class, &m).group |= s.group & unsaved
		}
	}
}

func (t *table) join(of *class) uint32 {
	i, held := t.findGroup(of)
	if !held {
		if t.groupIndex == nil {
			t.groupIndex, t.groups = map[class]uint32{}, make([]group, 1, 2)
		}
		i = claim(&t.groups, &t.freeGroups)
		t.groups[i].class, t.groupIndex[*of] = *of, i
	}
	t.groups[i].slots++
	return i
}

// findGroup tries the first few before the map, which costs a new key two cache misses.
func (t *table) findGroup(of *class) (uint32, bool) {
	const few = 4
	for i := 1; i < len(t.groups) && i <= few; i++ {
		if t.groups[i].slots > 0 && t.groups[i].class == *of {
			return uint32(i), true
		}
	}
	i, held := t.groupIndex[*of]
	return i, held
}

func (t *table) leave(i uint32) {
	if t.groups[i].slots--; t.groups[i].slots == 0 {
		delete(t.groupIndex, t.groups[i].class)
		t.freeGroups = append(t.freeGroups, i)
	}
}

// claim returns the index of an unused item.
func claim[T any, I uint32 | int64](items *[]T, free *[]I) I {
	if last := len(*free) - 1; last >= 0 {
		i := (*free)[last]
		*free = (*free)[:last]
		return i
	}
	*items = append(*items, *new(T))
	return I(len(*items) - 1)
}
