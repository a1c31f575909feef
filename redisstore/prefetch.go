package redisstore

import (
	"context"
	"slices"

	"github.com/flyball/flyball/internal/engine/core"
	"github.com/flyball/flyball/redisstore/internal/prefetch"
)

// applyFromStocks is Apply for a call that stocks may decide, in whole or in part. Their
// part is reserved while Redis decides the rest, and is paid only if that is admitted.
func (s *backend) applyFromStocks(ctx context.Context, call core.Call, charges []core.Charge,
	results []core.Result) (receipt core.Receipt, err error) {
	ticks := s.Clock.Ticks()
	stocks := append(make([]*prefetch.Stock, 0, core.FewCharges), make([]*prefetch.Stock, len(charges))...)
	isPeek := !slices.ContainsFunc(charges, func(c core.Charge) bool { return c.Mode() != core.Check })
	if !isPeek && !call.Corrects.Degraded && ctx.Err() == nil {
		s.reserve(call, charges, stocks, ticks)
	}

	admitted := true
	if slices.Contains(stocks, nil) {
		receipt, err = s.applyRest(ctx, call, charges, stocks, results)
		admitted = err == nil && s.noteRest(charges, stocks, results, !isPeek && call.Corrects.At == 0, ticks)
	} else {
		receipt.ID = newCallID()
	}

	decidedAt := receipt.At
	for i, stock := range stocks {
		switch {
		case stock == nil:
		case err != nil:
			stock.Cancel(&charges[i])
		default:
			at := stock.Conclude(&charges[i], admitted || call.Corrects.At != 0, ticks, decidedAt, &results[i])
			if receipt.At == 0 || at < receipt.At { // A refund must never reach a later window than its charge.
				receipt.At = at
			}
		}
	}
	return receipt, err
}

func isBan(c core.Charge) bool { return core.DefOf(c.Limit).Kind == core.Ban }

// reserve finds the stock of each charge that has one. Bans are left to Redis if it is asked anyway.
func (s *backend) reserve(call core.Call, charges []core.Charge, stocks []*prefetch.Stock, ticks int64) {
	hasAll := true
	for _, ofBans := range [...]bool{false, true} {
		for i, c := range charges {
			if isBan(c) != ofBans || ofBans && !hasAll {
				continue
			}
			if s.stocks.Concerns(c) {
				stocks[i] = s.stocks.Reserve(&charges[i], call.Corrects.At, ticks)
			}
			hasAll = hasAll && stocks[i] != nil
		}
	}
}

// applyRest has Redis decide the charges that have no stock.
func (s *backend) applyRest(ctx context.Context, call core.Call, charges []core.Charge, stocks []*prefetch.Stock,
	results []core.Result) (core.Receipt, error) {
	rest := make([]core.Charge, 0, core.FewCharges)
	for i, c := range charges {
		if stocks[i] == nil {
			rest = append(rest, c)
		}
	}
	receipt, err := s.applyInRedis(ctx, call, rest, results[:len(rest)])
	for i, last := len(charges)-1, len(rest)-1; i >= 0; i-- {
		if stocks[i] == nil {
			results[i], last = results[last], last-1
		}
	}
	return receipt, err
}

// noteRest tells the stocks what Redis decided, and reports whether that admits the call.
func (s *backend) noteRest(charges []core.Charge, stocks []*prefetch.Stock, results []core.Result,
	isNew bool, ticks int64) (admitted bool) {
	admitted = true
	var prefetching, exact int
	for i, c := range charges {
		admitted = admitted && (stocks[i] != nil || results[i].Fits || !c.Mode().Binds())
		if core.DefOf(c.Limit).Spec.Prefetch {
			prefetching++
		} else if !isBan(c) {
			exact++
		}
	}
	for i, c := range charges {
		if stocks[i] == nil && s.stocks.Concerns(c) {
			savesATrip := !isBan(c) || prefetching > 0 && exact == 0
			s.stocks.Note(&charges[i], &results[i], isNew && admitted && savesATrip && c.Mode() <= core.Check, ticks)
		}
	}
	return admitted
}
