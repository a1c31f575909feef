package prefetch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/engine/algo"
	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

const (
	// Tick is how often Advance must be called while there are stocks.
	Tick = 5 * time.Millisecond

	slotLength = int64(Tick / time.Microsecond)

	// longestIdle is how long after its last call a stock starts on its way back.
	longestIdle = 900_000

	// retryAfter is the pause after an exchange that failed.
	retryAfter = 200_000

	// A stock holds at least leastCalls times the cost of a call, and growth times what the last term used.
	leastCalls = 16
	growth     = 4
)

// An agenda says which stocks are to be exchanged, now and later. Its mutex is taken after a shard's.
type agenda struct {
	// Wake is signalled when an exchange cannot wait for the next tick, and when ticks must start.
	Wake chan struct{}

	mu      sync.Mutex
	waiting [len(wire.Tags)][]*Stock
	later   map[int64][]*Stock // Its keys are slots of real time.
}

// Signal signals Wake.
func (a *agenda) Signal() {
	select {
	case a.Wake <- struct{}{}:
	default:
	}
}

// enqueue asks for an exchange at the next tick, which others can share.
// A stock's last one must know all that was used, so it waits for the calls under way.
func (s *Stock) enqueue() {
	if s.isQueued || s.isRetired && s.calls > 0 {
		return
	}
	s.isQueued, s.dueSlot = true, 0
	a := &s.table.agenda
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting[s.tag] = append(a.waiting[s.tag], s)
}

// hurry asks for an exchange at once.
func (s *Stock) hurry() {
	s.enqueue()
	if !s.isHurried {
		s.isHurried = true
		s.table.Signal()
	}
}

func (s *Stock) enqueueAt(realTicks int64) {
	s.dueSlot = realTicks/slotLength + 1
	a := &s.table.agenda
	a.mu.Lock()
	defer a.mu.Unlock()
	a.later[s.dueSlot] = append(a.later[s.dueSlot], s)
}

// Advance lets the stocks that are due at those real ticks wait for an exchange.
func (t *Table) Advance(realTicks int64) {
	due := map[int64][]*Stock{}
	t.mu.Lock()
	maps.DeleteFunc(t.later, func(slot int64, stocks []*Stock) bool {
		if slot <= realTicks/slotLength {
			due[slot] = stocks
		}
		return due[slot] != nil
	})
	t.mu.Unlock()
	for slot, stocks := range due {
		for _, s := range stocks {
			s.shard.mu.Lock()
			if s.dueSlot == slot {
				s.enqueue()
			}
			s.shard.mu.Unlock()
		}
	}
}

// An Errand is exchanges on their way to Redis. Its Done or Failed must follow.
type Errand struct {
	Exchanges []wire.Exchange
	stocks    []*Stock
}

// OpenErrand takes waiting stocks whose tag is wanted, or returns nil if there are none.
func (t *Table) OpenErrand(wanted func(tag uint8) bool) *Errand {
	for stocks := t.takeWaiting(wanted); len(stocks) > 0; stocks = t.takeWaiting(wanted) {
		e := &Errand{Exchanges: make([]wire.Exchange, 0, len(stocks)), stocks: stocks[:0]}
		for _, s := range stocks {
			if exchange, isNeeded := s.prepare(); isNeeded {
				e.Exchanges, e.stocks = append(e.Exchanges, exchange), append(e.stocks, s)
			}
		}
		if len(e.stocks) > 0 {
			return e
		}
	}
	return nil
}

// takeWaiting takes from each tag in turn, so that none is left behind.
func (a *agenda) takeWaiting(wanted func(tag uint8) bool) (stocks []*Stock) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for before := -1; len(stocks) > before; {
		before = len(stocks)
		for tag, waiting := range a.waiting {
			n := min(len(waiting), wire.MaxExchanges/len(wire.Tags), wire.MaxExchanges-len(stocks))
			if n > 0 && wanted(uint8(tag)) {
				stocks, a.waiting[tag] = append(stocks, waiting[:n]...), waiting[n:]
				clear(waiting[:n])
			}
		}
	}
	return slices.Clip(stocks)
}

// prepare returns the exchange that renews the stock, or that gives it back if no call has wanted it.
func (s *Stock) prepare() (_ wire.Exchange, isNeeded bool) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	if !s.isWanted || s.used > algo.MaxSpent {
		s.retire()
	}
	e := wire.Exchange{ID: s.state, Tag: s.tag, Def: s.def, Stock: s.id, Used: s.used, Ceiling: s.used}
	switch {
	case s.isRetired && s.calls > 0:
		s.isQueued = false
		return e, false
	case s.isRetired && !s.mayBeHeld:
		s.end()
		return e, false
	case s.isRetired:
		return e, true
	}
	if s.left() < s.lowWater {
		s.size *= growth
	} else {
		s.size = growth * (s.used - s.reported)
	}
	s.size = max(s.size, leastCalls*s.cost)
	if s.firstAt != 0 {
		s.size = max(min(s.size, s.share), 1)
	}
	s.ceiling = min(s.ceiling, s.used+max(s.size, s.reserved))
	s.reported, s.isWanted, s.mayBeHeld = s.used, false, s.def.Kind != core.Ban
	e.Ceiling, e.Wanted, e.Term = s.ceiling, s.size, termOf(s.def)
	return e, true
}

// Done takes in the grants of a script that ran at now, on the store's clock. Its trip is in ticks.
func (e *Errand) Done(now int64, trip wire.RoundTrip, realTicks int64) {
	for i, s := range e.stocks {
		s.shard.mu.Lock()
		s.takeIn(&e.Exchanges[i], now, trip, realTicks)
		s.shard.mu.Unlock()
	}
}

func (s *Stock) takeIn(e *wire.Exchange, now int64, trip wire.RoundTrip, realTicks int64) {
	if e.Wanted == 0 { // It stays queued, so that nothing queues it again.
		s.end()
		return
	}
	s.isQueued, s.isHurried = false, false
	switch grant := &e.Grant; {
	case s.isRetired || !grant.IsGranted && s.firstAt != 0:
		s.retire()
	case !grant.IsGranted: // It stays empty for a while, which keeps the key from asking again at once.
		s.mayBeHeld = false
		s.enqueueAt(realTicks + e.Term/4)
	default:
		if s.firstAt == 0 {
			s.firstAt, s.from = now, trip.Sent
		}
		s.until, s.clockAhead = trip.Sent+grant.Ends-now, now-trip.Received
		s.ceiling, s.share, s.lowWater = grant.Ceiling, grant.Share, (grant.Ceiling-e.Used+1)/2
		s.view, s.topUps = grant.Spent, grant.TopUps
		s.view.A += s.used - e.Used
		idle := max(trip.Sent-s.wantedAt, 0)
		s.enqueueAt(realTicks + min(e.Term*4/5-slotLength, grant.Ends-now, longestIdle-idle))
	}
}

// Failed ends an errand whose script may or may not have run. Its stocks go back when Redis answers again.
func (e *Errand) Failed(realTicks int64) {
	for _, s := range e.stocks {
		s.shard.mu.Lock()
		s.retire()
		s.isQueued = false
		s.enqueueAt(realTicks + retryAfter)
		s.shard.mu.Unlock()
	}
}
