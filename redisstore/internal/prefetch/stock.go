package prefetch

import (
	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// A Stock is what this instance has taken of one key's allowance, in one window. Its shard's mutex guards it.
type Stock struct {
	// These count from the stock's start: reported <= used <= used+reserved <= ceiling.
	reported, used, reserved, ceiling int64

	from, until int64 // It can be used between these ticks.
	clockAhead  int64 // The store's clock is at least this far ahead of the ticks.
	firstAt     int64 // It is the store's time at the first grant, or 0 before that.

	view   algo.State // It is what Redis last showed without the stocks, and what was used since.
	topUps int64

	calls    int   // They have reserved, and not yet concluded.
	cost     int64 // It is that of the last charge.
	wantedAt int64 // It is the ticks of the last charge.
	size     int64 // It is how much the last exchange asked for.
	share    int64 // It is the most that Redis lets one instance hold.
	lowWater int64 // When no more than this is left, it is time to refill.
	dueSlot  int64

	isWanted  bool // A call has asked for it since the last exchange.
	isQueued  bool // It waits for an exchange, or is in one.
	isHurried bool // That exchange does not wait for a tick.
	isRetired bool // It is out of the table, and what is left must go back.
	mayBeHeld bool // The key's ledger may have it.

	def   *core.Def
	table *Table
	shard *shard
	key   key
	state wire.StateID
	tag   uint8
	id    int64
}

func (s *Stock) left() int64 { return s.ceiling - s.used - s.reserved }

func (s *Stock) isFor(def *core.Def) bool {
	return s.def == def || s.def.Shape == def.Shape && s.def.Spec.CycleStart.Equal(def.Spec.CycleStart)
}

func (s *Stock) serves(def *core.Def, ticks int64) bool {
	return s.from <= ticks && ticks < s.until && s.isFor(def)
}

// unitsOf returns what a charge takes from a stock if it is paid.
func unitsOf(c *core.Charge) int64 {
	if c.Mode() == core.Check || c.Mode() == core.Credit {
		return 0
	}
	return c.Cost()
}

// Reserve sets a charge's cost aside, and returns nil if Redis has to decide it. Otherwise the stock's Conclude
// or Cancel must follow. correctedAt is the time of the call that the charge corrects, or 0.
func (t *Table) Reserve(c *core.Charge, correctedAt, ticks int64) *Stock {
	if correctedAt == 0 && c.Mode() > core.Check {
		return nil
	}
	sh, k := t.lock(c)
	defer sh.mu.Unlock()
	s := sh.stocks[k]
	if s == nil || !s.reserve(c, correctedAt, ticks) {
		return nil
	}
	return s
}

func (s *Stock) reserve(c *core.Charge, correctedAt, ticks int64) bool {
	def, cost := core.DefOf(c.Limit), c.Cost()
	switch {
	case c.Mode() == core.Credit: // What Redis was told, or what an earlier window paid, only Redis can give back.
		if !s.serves(def, ticks) || correctedAt < s.firstAt || cost > s.used-s.reported {
			return false
		}
		s.used -= cost
	case s.serves(def, ticks) && cost <= s.left():
		s.reserved += unitsOf(c)
		s.want(cost, ticks)
		if s.left() < s.lowWater {
			s.hurry()
		}
	case s.firstAt == 0:
		if s.isQueued {
			s.hurry()
		}
		return false
	default:
		if s.isFor(def) && isSmall(def, cost) && (cost <= s.share/2 || ticks >= s.until) {
			s.want(cost, ticks)
			s.hurry()
		}
		return false
	}
	s.calls++
	return true
}

func (s *Stock) want(cost, ticks int64) { s.isWanted, s.cost, s.wantedAt = true, max(cost, 1), ticks }

// Conclude pays a reserved charge if its call is admitted, and writes its result. It returns the store's time for
// the receipt. That is decidedAt, when Redis decided the call's other charges, unless the stock had ended by then.
func (s *Stock) Conclude(c *core.Charge, admitted bool, ticks, decidedAt int64, result *core.Result) (at int64) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	if admitted {
		s.used += unitsOf(c)
	}
	s.release(c)
	s.shard.served++

	at = max(ticks+s.clockAhead, s.firstAt)
	m := algo.Meter{State: s.view, Granted: s.topUps, Shape: &s.def.Shape, Calendar: s.def.Calendar}
	m.Advance(at, s.def.Rate)
	m.Commit(c, admitted, 0)
	m.Report(result)
	s.view = m.State
	if decidedAt != 0 && decidedAt < s.until+s.clockAhead {
		return decidedAt
	}
	return at
}

// Cancel gives up a reservation.
func (s *Stock) Cancel(c *core.Charge) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	s.release(c)
}

func (s *Stock) release(c *core.Charge) {
	s.reserved -= unitsOf(c)
	s.calls--
	if s.isRetired {
		s.enqueue()
	}
}

// retire takes the stock out of use, and has what is left go back.
func (s *Stock) retire() {
	if !s.isRetired {
		s.isRetired = true
		delete(s.shard.stocks, s.key)
		if s.shard.retired == nil {
			s.shard.retired = map[*Stock]struct{}{}
		}
		s.shard.retired[s] = struct{}{}
	}
	s.hurry()
}

// end forgets a retired stock of which Redis holds nothing.
func (s *Stock) end() {
	delete(s.shard.retired, s)
	s.table.size.Add(-1)
}
