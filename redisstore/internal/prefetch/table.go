// Package prefetch keeps the allowance that this instance has taken ahead of time, and decides calls from it.
// It says when to exchange a stock with Redis, and does no I/O.
package prefetch

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// Times in this package are microseconds.
const (
	// MaxStocks bounds the stocks of one instance, with those that wait to go back.
	MaxStocks = 1 << 16

	// longestTerm is for how long a stock can be used without word from Redis. Below shortestTerm, none is worth taking.
	longestTerm  = 1_000_000
	shortestTerm = 25_000

	// busyCalls is how many calls within one term make a key busy. It takes one more for each stocksPerCall
	// that the table holds, since an exchange costs Redis as much as several calls in a full batch.
	busyCalls     = 2
	stocksPerCall = 4096

	// costsPerCapacity is how many times its cost a limit must hold, for a charge to be worth a stock.
	costsPerCapacity = 32

	shardCount        = 256
	sightingsPerShard = 256
)

// A Table holds the stocks of one instance.
type Table struct {
	seeds  [2]maphash.Seed
	size   atomic.Int64
	closed atomic.Bool
	shards [shardCount]shard
	agenda
}

// A key is a hash of a limit's identity and a client's key.
type key [2]uint64

// A shard's mutex guards its stocks too.
type shard struct {
	mu     sync.Mutex
	stocks map[key]*Stock
	served int64

	retired map[*Stock]struct{} // These are on their way back.

	// Each sighting is a hash of a key and a term, whose last bits count the key's calls in that term.
	// So a key that calls once costs no memory.
	sightings [sightingsPerShard]uint32
}

// New returns an empty Table.
func New() *Table {
	t := &Table{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	t.later, t.Wake = map[int64][]*Stock{}, make(chan struct{}, 1)
	return t
}

// Len returns how many stocks are in use, or wait to go back.
func (t *Table) Len() int64 { return t.size.Load() }

// Served returns how many charges were decided from a stock.
func (t *Table) Served() (sum int64) {
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		sum += sh.served
		sh.mu.Unlock()
	}
	return sum
}

// Concerns reports whether the charge's key may have a stock, or get one. A ban's stock is word that it is not in force.
func (t *Table) Concerns(c core.Charge) bool {
	def := core.DefOf(c.Limit)
	return def.Spec.Prefetch && def.Rate > 0 || def.Kind == core.Ban && t.Len() > 0
}

// lock returns the charge's shard, locked.
func (t *Table) lock(c *core.Charge) (*shard, key) {
	id := &core.DefOf(c.Limit).ID
	k := key{maphash.String(t.seeds[0], c.Key) ^ id[0], maphash.String(t.seeds[1], c.Key) ^ id[1]}
	sh := &t.shards[k[0]%shardCount]
	sh.mu.Lock()
	return sh, k
}

// Note takes in the result of a charge that no stock decided, and adds to it what this instance has in stock.
// If the charge was part of an admitted call that stocks could have decided, it is a demand for one.
func (t *Table) Note(c *core.Charge, result *core.Result, isDemand bool, ticks int64) {
	if result.Degraded {
		if c.Mode() == core.Force { // It may be a ban or a debt.
			t.Retire(c)
		}
		return
	}
	sh, k := t.lock(c)
	defer sh.mu.Unlock()
	def, s := core.DefOf(c.Limit), sh.stocks[k]
	if s == nil {
		if isDemand && isWorthAStock(c, result) && sh.count(k, ticks/termOf(def)) >= busyCalls+t.Len()/stocksPerCall {
			t.start(sh, k, c, ticks)
		}
		return
	}
	if !result.Fits || result.Remaining == 0 || c.Mode() == core.Grant {
		s.retire()
	}
	if def.Kind != core.Ban && s.serves(def, ticks) {
		addUnused(c, result, min(s.left(), result.Used))
	}
}

// addUnused corrects a result of Redis, which counts a stock as spent. A call that
// only the stock refuses can come again as soon as that has gone back.
func addUnused(c *core.Charge, result *core.Result, unused int64) {
	result.Used -= unused
	free := c.Limit.Capacity() + result.Granted - result.Used
	result.Remaining = max(min(result.Remaining+unused, free), 0)
	if c.Mode() <= core.Check && c.Cost() <= result.Remaining {
		result.RetryAfter = min(result.RetryAfter, longestTerm*time.Microsecond)
	}
}

func isWorthAStock(c *core.Charge, result *core.Result) bool {
	def := core.DefOf(c.Limit)
	return isSmall(def, c.Cost()) && result.Remaining > def.Capacity/2+2*c.Cost() && termOf(def) >= shortestTerm
}

func isSmall(def *core.Def, cost int64) bool { return cost <= def.Capacity/costsPerCapacity }

// termOf keeps what a bucket refills in one term within an eighth of its burst, since that is held back too.
func termOf(def *core.Def) int64 {
	switch {
	case def.Kind == core.TokenBucket:
		return int64(min(float64(def.Capacity/8)*float64(def.Period)/float64(def.Rate), longestTerm))
	case def.Period > 0:
		return min(def.Period, longestTerm)
	}
	return longestTerm
}

// count adds a call of the key in the term of that number, and returns how many there have been.
func (sh *shard) count(k key, term int64) int64 {
	const countBits, mostCalls = 5, 1<<5 - 1
	sighting := &sh.sightings[k[0]/shardCount%sightingsPerShard]
	mark := (uint32(k[1]) + uint32(term)) << countBits
	if *sighting&^mostCalls != mark {
		*sighting = mark
	}
	if *sighting&mostCalls < mostCalls {
		*sighting++
	}
	return int64(*sighting & mostCalls)
}

func (t *Table) start(sh *shard, k key, c *core.Charge, ticks int64) {
	if t.closed.Load() {
		return
	}
	size := t.size.Add(1)
	if size > MaxStocks {
		t.size.Add(-1)
		return
	}
	if sh.stocks == nil {
		sh.stocks = map[key]*Stock{}
	}
	it := wire.ItemOf(*c)
	s := &Stock{table: t, shard: sh, key: k, def: it.Def, state: it.ID, tag: it.Tag, id: 1 + rand.Int64N(1<<52)}
	s.want(c.Cost(), ticks)
	sh.stocks[k] = s
	s.enqueue()
	if size == 1 {
		t.Signal()
	}
}

// Retire stops using the stock of the charge's key, and returns its name in the ledger, or 0 if there is none.
func (t *Table) Retire(c *core.Charge) int64 {
	sh, k := t.lock(c)
	defer sh.mu.Unlock()
	s := sh.stocks[k]
	if s == nil {
		return 0
	}
	s.retire()
	return s.id
}

// Close retires all stocks, and starts no more.
func (t *Table) Close() {
	t.closed.Store(true)
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		for _, s := range sh.stocks {
			s.retire()
		}
		sh.mu.Unlock()
	}
}
