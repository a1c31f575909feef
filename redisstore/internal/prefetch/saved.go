package prefetch

import "github.com/flyball/flyball/redisstore/internal/wire"

// Unreturned returns the exchanges that give back the retired stocks of limits of over a minute. The stocks
// stay in the table, since such an exchange counts once however often it is made. What is reserved counts as used.
func (t *Table) Unreturned() (exchanges []wire.Exchange) {
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		for s := range sh.retired {
			if s.mayBeHeld && s.def.Saved {
				exchanges = append(exchanges, wire.Exchange{ID: s.state, Tag: s.tag, Def: s.def, Stock: s.id, Used: s.used + s.reserved})
			}
		}
		sh.mu.Unlock()
	}
	return exchanges
}

// Restore has the stocks go back that another process could not return.
func (t *Table) Restore(exchanges []wire.Exchange) {
	for _, e := range exchanges {
		sh := &t.shards[e.Stock%shardCount]
		t.size.Add(1)
		s := &Stock{table: t, shard: sh, def: e.Def, state: e.ID, tag: e.Tag, id: e.Stock, used: e.Used, mayBeHeld: true}
		sh.mu.Lock()
		s.retire()
		sh.mu.Unlock()
	}
}
