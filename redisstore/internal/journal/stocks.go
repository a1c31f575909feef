package journal

import (
	"fmt"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/wire"
)

// A savedStock is prefetched allowance whose unused part has yet to go back.
type savedStock struct {
	Limit int    `json:"limit"`
	Tag   uint8  `json:"tag"`
	ID    []byte `json:"id"`
	Stock int64  `json:"stock"`
	Used  int64  `json:"used"`
}

// AddStocks adds the exchanges that give stocks back.
func (s *Saved) AddStocks(exchanges []wire.Exchange, now int64) {
	for _, e := range exchanges {
		s.Stocks = append(s.Stocks, savedStock{s.indexOf(e.Def, now), e.Tag, e.ID[:], e.Stock, e.Used})
	}
}

// Exchanges returns what gives back the stocks of a parsed journal.
func (s *Saved) Exchanges() (exchanges []wire.Exchange) {
	for _, e := range s.Stocks {
		exchanges = append(exchanges, wire.Exchange{ID: wire.StateID(e.ID), Tag: e.Tag, Def: s.defs[e.Limit], Stock: e.Stock, Used: e.Used})
	}
	return exchanges
}

func (s *Saved) checkStocks() error {
	for i, e := range s.Stocks {
		if !s.names(e.Limit, e.Tag, e.ID) || !canPrefetch(s.defs[e.Limit]) || e.Stock <= 0 || e.Used < 0 {
			return fmt.Errorf("stock %d names no limit or no key, or has an impossible number", i)
		}
	}
	return nil
}

func canPrefetch(def *core.Def) bool {
	return def.Kind != core.Ban && core.WhyNoPrefetch(def.Spec.Algorithm) == ""
}
