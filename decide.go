package flyball

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// isSimple reports whether the memory store can make the whole decision by itself.
func (l *Limiter) isSimple(charges []Charge) bool {
	return len(charges) == 1 && l.direct && core.IsPlain(charges[0].core())
}

// A scratch holds the charges and results of a call that cannot keep them on the stack.
type scratch struct {
	charges [MaxCharges]core.Charge
	results [MaxCharges]core.Result
	hashes  [MaxCharges]uint64
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// decide fills in d, which starts as the zero Decision.
func (l *Limiter) decide(ctx context.Context, maxDelay time.Duration, charges []Charge, results []Result, d *Decision) error {
	repeats, err := inspect(charges)
	switch {
	case err != nil:
		return err
	case results != nil && len(results) != len(charges):
		return fmt.Errorf("%w: room for %d results, but %d charges", ErrInvalidCharge, len(results), len(charges))
	case len(charges) == 0:
		d.Allowed = true
		return nil
	case repeats:
		return l.decideSummed(ctx, maxDelay, charges, results, d)
	}
	var (
		fewCharges [core.FewCharges]core.Charge
		fewResults [core.FewCharges]core.Result
		fewHashes  [core.FewCharges]uint64
		receipt    core.Receipt
		judged     []core.Result
		hashes     []uint64
		call       = core.Call{MaxDelay: maxDelay}
	)
	if l.memory != nil && len(charges) <= core.FewCharges {
		judged, hashes = fewResults[:len(charges)], fewHashes[:]
		receipt = l.memory.ApplyAndHash(call, appendCore(fewCharges[:0], charges), judged, hashes)
	} else {
		s := scratchPool.Get().(*scratch)
		defer scratchPool.Put(s)
		judged = s.results[:len(charges)]
		if converted := appendCore(s.charges[:0], charges); l.memory != nil {
			hashes = s.hashes[:]
			receipt = l.memory.ApplyAndHash(call, converted, judged, hashes)
		} else {
			receipt, err = l.store.Apply(ctx, call, converted, s.results[:len(charges)])
		}
		clear(s.charges[:len(charges)])
	}
	if err != nil {
		return err
	}
	for i := range results {
		results[i].set(&judged[i])
	}
	conclude(d, charges, judged)
	d.attach(receipt)
	l.record(d, receipt.ID, charges, judged, hashes)
	if l.observe != nil {
		for i, c := range charges {
			if c.Mode() != Check && c.Mode() != Credit {
				seen := Observation{Charge: c, Allowed: d.Allowed}
				seen.Result.set(&judged[i])
				l.observe(seen)
			}
		}
	}
	return nil
}

// inspect rejects malformed charges, and reports whether two refer to the same state.
func inspect(charges []Charge) (repeats bool, err error) {
	if len(charges) > MaxCharges {
		return false, fmt.Errorf("%w: %d charges in one call, at most %d", ErrInvalidCharge, len(charges), MaxCharges)
	}
	for i := range charges {
		switch c := &charges[i]; {
		case c.Limit == Limit{}:
			return false, fmt.Errorf("%w: it has no limit; make it with Limit.For", ErrInvalidCharge)
		case c.Cost() < 0:
			return false, fmt.Errorf("%w: negative cost for limit %q", ErrInvalidCharge, c.Limit.Name())
		case c.Mode() > Credit:
			return false, fmt.Errorf("%w: unknown mode %d for limit %q", ErrInvalidCharge, c.Mode(), c.Limit.Name())
		default:
			repeats = repeats || indexOfState(charges[:i], c) >= 0
		}
	}
	return repeats, nil
}

func indexOfState(charges []Charge, c *Charge) int {
	for i := range charges {
		if core.DefOf(charges[i].Limit).ID == core.DefOf(c.Limit).ID && charges[i].Key == c.Key {
			return i
		}
	}
	return -1
}

// sum rejects malformed charges, and makes one of those to the same limit and key.
func sum(charges []Charge) ([]Charge, error) {
	repeats, err := inspect(charges)
	if !repeats {
		return charges, err
	}
	var summed []Charge
	for _, c := range charges {
		switch i := indexOfState(summed, &c); {
		case i < 0:
			summed = append(summed, c)
		case summed[i].Mode() != c.Mode() || core.DefOf(summed[i].Limit).Shape != core.DefOf(c.Limit).Shape:
			const format = "%w: limit %q is charged twice for one key, with different numbers or modes"
			return nil, fmt.Errorf(format, ErrInvalidCharge, c.Limit.Name())
		default:
			summed[i] = c.Limit.For(c.Key).Times(summed[i].Cost() + c.Cost()).As(c.Mode())
		}
	}
	return summed, nil
}

// decideSummed decides the sums of charges, and gives each charge the result of its sum.
func (l *Limiter) decideSummed(ctx context.Context, maxDelay time.Duration, charges []Charge, results []Result, d *Decision) error {
	summed, err := sum(charges)
	if err != nil {
		return err
	}
	sums := make([]Result, len(summed))
	err = l.decide(ctx, maxDelay, summed, sums, d)
	for i := range results {
		results[i] = sums[indexOfState(summed, &charges[i])]
	}
	return err
}

// conclude derives the call's verdict, and the limit that binds, from the result of each charge.
func conclude(d *Decision, charges []Charge, results []core.Result) {
	binding, delay := -1, time.Duration(0)
	for i := range charges {
		if r := &results[i]; charges[i].Mode().binds() {
			delay = max(delay, r.Delay)
			if (binding < 0 || bindsBefore(r, &results[binding])) && (!r.Fits || core.DefOf(charges[i].Limit).Kind != core.Ban) {
				binding = i
			}
		}
	}
	d.Allowed = true
	if binding >= 0 {
		d.bind(charges[binding].Limit, &results[binding])
	}
	if d.Allowed {
		d.Delay = delay
	}
}

func bindsBefore(a, b *core.Result) bool {
	if a.Fits && b.Fits {
		return a.Remaining < b.Remaining
	}
	return a.RetryAfter > b.RetryAfter
}
